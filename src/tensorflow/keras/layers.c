#include "tensorflow/keras/layers.h"

#include <stdlib.h>
#include <string.h>

#include "base/tensor.h"

/* A layer, as one round of pairing sees it. */
typedef struct {
    stw_keras_layer *layer;
    const char *path;    /* the layer's path, after the prefix that a renaming names */
    const char *pattern; /* `path` without the numbers of generated names */
    bool is_placed;      /* already paired or in a group */
} candidate;

typedef struct {
    candidate *items;
    size_t count;
} candidates;

typedef struct {
    const stw_keras_identity *model, *source;
    stw_tf_pool *pool;
    candidates ours, theirs;           /* of the round under way */
    candidates our_group, their_group; /* the related candidates that are being paired */
} pairer;

/* ---- Layers ---- */

/* An inferred name may have a number that TensorFlow added, so that is ignored. */
const stw_keras_entry *stw_keras_layer_find(const stw_keras_layer *layer,
                                            const stw_keras_entry *like) {
    for (const stw_keras_entry *it = layer->entries; it < layer->entries + layer->count; it++)
        if (it->role == like->role &&
            (layer->has_exact_names ? strcmp(it->name, like->name) == 0
                                    : stw_keras_are_alike(it->name, like->name)))
            return it;
    return NULL;
}

const char *stw_keras_source_hint(const stw_keras_identity *source) {
    return source->is_described
               ? ""
               : ". The source records only the names of its variables, which may lack those of "
                 "the layers; an export by steward_keras has them";
}

/* Groups the entries into layers. Two layers may have the same path, so a repeated weight name
 * starts a new one. */
static stw_status *list_layers(pairer *p, const stw_keras_identity *identity,
                               stw_keras_layers *out) {
    *out = (stw_keras_layers){STW_TF_NEW(p->pool, stw_keras_layer, identity->count), 0};
    if (!out->items) return stw_out_of_memory();
    bool are_described = p->model->is_described && p->source->is_described;
    stw_keras_layer *last = NULL;
    for (const stw_keras_entry *e = identity->entries; e < identity->entries + identity->count;
         e++) {
        if (e->role != STW_KERAS_WEIGHT && (e->role != STW_KERAS_VOCABULARY || !are_described))
            continue;
        if (!last || last->entries + last->count != e || strcmp(last->path, e->layer) != 0 ||
            stw_keras_layer_find(last, e))
            *(last = &out->items[out->count++]) =
                (stw_keras_layer){e->layer, .entries = e, .has_exact_names = are_described};
        last->count++;
    }
    return NULL;
}

/* ---- Paths ---- */

/* Returns the rest of `path` if it lies within the layer that the user calls `name`, or else NULL.
 * `name` is matched from the model's root or, if no layer matches there, at any depth. */
static const char *within(const stw_keras_layers *all, const char *path, const char *name) {
    const char *rest = stw_keras_path_after(path, name);
    for (size_t i = 0; i < all->count; i++)
        if (stw_keras_path_after(all->items[i].path, name)) return rest;
    for (; *path && !rest; path = stw_keras_next_name(path))
        rest = stw_keras_path_after(path, name);
    return rest;
}

static bool are_related(const candidate *a, const candidate *b) {
    return stw_keras_paths_overlap(a->pattern, b->pattern);
}

/* Whether Keras generated the name. If either side does not record that, assume so. */
static bool is_automatic(const pairer *p, const char *stem) {
    return !p->model->is_described || !p->source->is_described ||
           stw_names_contain(&p->model->automatic, stem) ||
           stw_names_contain(&p->source->automatic, stem);
}

static stw_status *add_candidate(pairer *p, stw_keras_layer *layer, const char *path,
                                 candidates *to) {
    char *pattern = STW_TF_NEW(p->pool, char, strlen(path) + 1), *end = pattern;
    if (!pattern) return stw_out_of_memory();
    for (const char *name = path; *name; name = stw_keras_next_name(name)) {
        size_t length = strcspn(name, "/"), stem = stw_keras_stem_length(name, length);
        if (end > pattern) *end++ = '/';
        memcpy(end, name, stem);
        if (is_automatic(p, end)) length = stem;
        end = (char *)memcpy(end, name, length) + length;
    }
    to->items[to->count++] = (candidate){layer, path, pattern, false};
    return NULL;
}

/* ---- Groups ---- */

static bool has_relative(const candidates *group, const candidate *of) {
    for (size_t i = 0; i < group->count; i++)
        if (are_related(&group->items[i], of)) return true;
    return false;
}

static size_t add_relatives(candidates *from, const candidates *of, candidates *group) {
    size_t before = group->count;
    for (candidate *c = from->items; c < from->items + from->count; c++)
        if (!c->is_placed && (c->is_placed = has_relative(of, c)))
            group->items[group->count++] = *c;
    return group->count - before;
}

static int in_order(const void *left, const void *right) {
    const candidate *a = left, *b = right;
    return (a->layer > b->layer) - (a->layer < b->layer);
}

static int by_number(const void *left, const void *right) {
    return strverscmp(((const candidate *)left)->path, ((const candidate *)right)->path);
}

/* Collects the candidates of both sides that are related to `first`, directly or not, in order.
 * Safetensors keep no list of layers, so for them the names' numbers give the order. */
static void gather_group(pairer *p, candidate *first) {
    first->is_placed = true;
    p->our_group.items[0] = *first;
    p->our_group.count = 1;
    p->their_group.count = 0;
    while (add_relatives(&p->theirs, &p->our_group, &p->their_group))
        add_relatives(&p->ours, &p->their_group, &p->our_group);
    bool is_listed = !stw_bundle_is_safetensors(p->source->bundle);
    qsort(p->our_group.items, p->our_group.count, sizeof(candidate),
          is_listed ? in_order : by_number);
    qsort(p->their_group.items, p->their_group.count, sizeof(candidate),
          is_listed ? in_order : by_number);
}

static void drop_skipped(candidates *group) {
    size_t kept = 0;
    for (size_t i = 0; i < group->count; i++)
        if (!group->items[i].layer->is_skipped) group->items[kept++] = group->items[i];
    group->count = kept;
}

static bool have_same_shapes(const pairer *p, const stw_keras_layer *ours,
                             const stw_keras_layer *theirs) {
    for (size_t i = 0; i < ours->count; i++) {
        const stw_keras_entry *own = &ours->entries[i], *other = stw_keras_layer_find(theirs, own);
        if (!other ||
            (*own->key && !stw_shape_fits(stw_bundle_find(p->model->bundle, own->key),
                                          stw_bundle_find(p->source->bundle, other->key))))
            return false;
    }
    return true;
}

/* Whether pairing by name would differ from pairing by order, and the shapes would fit too. */
static bool names_disagree(const pairer *p) {
    bool disagree = false;
    for (size_t i = 0; i < p->our_group.count; i++) {
        const candidate *ours = &p->our_group.items[i], *theirs = p->their_group.items;
        if (ours->layer->is_skipped || stw_keras_paths_overlap(theirs[i].path, ours->path))
            continue;
        for (size_t j = 0; j < p->their_group.count; j++) {
            if (j == i || !stw_keras_paths_overlap(theirs[j].path, ours->path)) continue;
            if (!have_same_shapes(p, ours->layer, theirs[j].layer)) return false;
            disagree = true;
        }
    }
    return disagree;
}

/* Whether the two groups can be paired by order. Inferred paths may coincide, so both sides must
 * repeat paths in the same places. */
static bool is_unambiguous(const pairer *p) {
    const candidate *ours = p->our_group.items, *theirs = p->their_group.items;
    if (p->our_group.count != p->their_group.count) return false;
    for (size_t i = 0; i < p->our_group.count; i++) {
        if (!are_related(&ours[i], &theirs[i])) return false;
        for (size_t j = 0; j < i; j++)
            if (stw_keras_orders_differ(ours[i].path, ours[j].path, theirs[i].path,
                                        theirs[j].path) ||
                (strcmp(ours[i].path, ours[j].path) == 0) !=
                    (strcmp(theirs[i].path, theirs[j].path) == 0))
                return false;
    }
    return !names_disagree(p);
}

/* Returns the group's paths for a message, or NULL without memory. */
static const char *list_paths(const pairer *p, const candidates *group) {
    enum { MAX_SHOWN = 12 };
    const char *text = "";
    for (size_t i = 0; text && i < group->count && i <= MAX_SHOWN; i++)
        text = STW_TF_TEXT(p->pool, "%s%s%s", text, i ? ", " : "",
                           i < MAX_SHOWN ? group->items[i].layer->path : "...");
    return text;
}

static stw_status *refuse_ambiguous(const pairer *p) {
    const char *ours = list_paths(p, &p->our_group), *theirs = list_paths(p, &p->their_group);
    if (!ours || !theirs) return stw_out_of_memory();
    return stw_status_format(
        STW_FAILED_PRECONDITION,
        "the names do not tell which of the model's layers (%s) are which of the source's (%s). "
        "Give the layers names that Keras would not, or pair them with --warm-rename "
        "LAYER=SOURCE_LAYER and leave new ones cold with --warm-skip LAYER%s",
        ours, theirs, stw_keras_source_hint(p->source));
}

static stw_status *pair_group(pairer *p) {
    if (!is_unambiguous(p)) drop_skipped(&p->our_group);
    if (p->our_group.count == 0 || p->their_group.count == 0) return NULL;
    if (!is_unambiguous(p)) return refuse_ambiguous(p);
    for (size_t i = 0; i < p->our_group.count; i++) {
        p->our_group.items[i].layer->source = p->their_group.items[i].layer;
    }
    return NULL;
}

/* ---- Rounds: one for each renaming, and one for the rest ---- */

/* Returns the candidate with that path, or NULL if there is none or several. */
static candidate *only_one(const candidates *among, const char *path) {
    candidate *found = NULL;
    for (candidate *c = among->items; c < among->items + among->count; c++) {
        if (strcmp(c->path, path) != 0) continue;
        if (found) return NULL;
        found = c;
    }
    return found;
}

/* Counts the names in the pattern that Keras generated or, if not `automatic`, that the user
 * chose. */
static size_t count_names(const pairer *p, const char *pattern, bool automatic) {
    size_t count = 0;
    for (const char *name = pattern; *name; name = stw_keras_next_name(name)) {
        const char *stem = STW_TF_TEXT(p->pool, "%.*s", (int)strcspn(name, "/"), name);
        count += !stem || is_automatic(p, stem) == automatic;
    }
    return count;
}

/* Whether `side` has a layer related to `c` with no exact match on the other side. For example, the
 * source's "out" might belong to "base/out". */
static bool has_rival(const candidates *side, const candidates *other_side, const candidate *c) {
    for (const candidate *it = side->items; it < side->items + side->count; it++)
        if (are_related(it, c) && !only_one(other_side, it->path)) return true;
    return false;
}

static void pair_equal_names(pairer *p) {
    for (candidate *c = p->ours.items; c < p->ours.items + p->ours.count; c++) {
        candidate *same = only_one(&p->theirs, c->path);
        if (!same || !only_one(&p->ours, c->path) || count_names(p, c->pattern, true) > 0 ||
            has_rival(&p->ours, &p->theirs, c) || has_rival(&p->theirs, &p->ours, c))
            continue;
        c->layer->source = same->layer;
        c->is_placed = same->is_placed = true;
    }
}

static const candidate *source_of(const pairer *p, const candidate *ours) {
    for (size_t i = 0; !ours->layer->is_skipped && i < p->theirs.count; i++)
        if (p->theirs.items[i].layer == ours->layer->source) return &p->theirs.items[i];
    return NULL;
}

/* Refuses a pair at different depths that rests on generated names alone, if other layers kept
 * their paths. A whole model may have been nested in another, but a new "dense" need not be the
 * source's "decoder/dense". */
static stw_status *check_moves(pairer *p) {
    const candidate *moved = NULL;
    bool has_any_stayed = false;
    for (const candidate *c = p->ours.items; c < p->ours.items + p->ours.count; c++) {
        const candidate *theirs = source_of(p, c);
        if (!theirs) continue;
        const char *shorter =
            stw_keras_ends_in(c->pattern, theirs->pattern) ? theirs->pattern : c->pattern;
        if (strcmp(c->pattern, theirs->pattern) == 0)
            has_any_stayed = true;
        else if (count_names(p, shorter, false) == 0)
            moved = c;
    }
    if (!moved || !has_any_stayed || !p->model->is_described || !p->source->is_described)
        return NULL;
    p->our_group.items[0] = *moved;
    p->their_group.items[0] = *source_of(p, moved);
    p->our_group.count = p->their_group.count = 1;
    return refuse_ambiguous(p);
}

static stw_status *pair_round(pairer *p) {
    pair_equal_names(p);
    for (candidate *c = p->ours.items; c < p->ours.items + p->ours.count; c++) {
        if (c->is_placed) continue;
        gather_group(p, c);
        STW_TRY(pair_group(p));
    }
    STW_TRY(check_moves(p));
    p->ours.count = p->theirs.count = 0;
    return NULL;
}

static stw_status *refuse_name(pairer *p, const char *flag, const char *side,
                               const stw_keras_layers *all, const char *name) {
    candidates listed = {STW_TF_NEW(p->pool, candidate, all->count), all->count};
    for (size_t i = 0; listed.items && i < all->count; i++) listed.items[i].layer = &all->items[i];
    const char *paths = listed.items ? list_paths(p, &listed) : NULL;
    if (!paths) return stw_out_of_memory();
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "%s: %s has no layer '%s' with weights (it has %s)", flag, side, name,
                             paths);
}

/* A layer of the source may serve several of the model's, as for two towers. */
static stw_status *add_renamed(pairer *p, const stw_keras_layers *all, const char *name,
                               bool is_ours) {
    candidates *to = is_ours ? &p->ours : &p->theirs;
    bool exists = false;
    for (stw_keras_layer *layer = all->items; layer < all->items + all->count; layer++) {
        const char *rest = within(all, layer->path, name);
        exists |= rest != NULL;
        if (!rest || (is_ours && layer->is_renamed)) continue;
        layer->is_renamed = true;
        STW_TRY(add_candidate(p, layer, rest, to));
    }
    if (exists) return NULL;
    return refuse_name(p, "--warm-rename", is_ours ? "the model" : "the source", all, name);
}

static stw_status *pair_renamed(pairer *p, const stw_keras_pairing *all, const char *renaming) {
    const char *equals = strchr(renaming, '=');
    if (!equals)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "--warm-rename takes LAYER=SOURCE_LAYER, not '%s'", renaming);
    const char *name = STW_TF_TEXT(p->pool, "%.*s", (int)(equals - renaming), renaming);
    if (!name) return stw_out_of_memory();
    STW_TRY(add_renamed(p, &all->model, name, true));
    if (p->ours.count == 0)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "--warm-rename: another one covers the layer '%s' already", name);
    STW_TRY(add_renamed(p, &all->source, equals + 1, false));
    return pair_round(p);
}

static stw_status *mark_skipped(pairer *p, const stw_keras_layers *all, const char *name) {
    bool exists = false;
    for (stw_keras_layer *layer = all->items; *name && layer < all->items + all->count; layer++)
        if (within(all, layer->path, name)) exists = layer->is_skipped = true;
    return exists ? NULL : refuse_name(p, "--warm-skip", "the model", all, name);
}

static stw_status *add_rest(pairer *p, const stw_keras_layers *all, candidates *to) {
    for (stw_keras_layer *layer = all->items; layer < all->items + all->count; layer++)
        if (!layer->is_renamed) STW_TRY(add_candidate(p, layer, layer->path, to));
    return NULL;
}

stw_status *stw_keras_list_layers(const stw_keras_identity *model, const stw_keras_identity *source,
                                  const stw_warm_start *options, stw_tf_pool *pool,
                                  stw_keras_pairing *out) {
    pairer p = {model, source, .pool = pool};
    STW_TRY(list_layers(&p, model, &out->model));
    STW_TRY(list_layers(&p, source, &out->source));
    for (size_t i = 0; i < options->skip_count; i++)
        STW_TRY(mark_skipped(&p, &out->model, options->skip[i]));
    return NULL;
}

/* Applies the longest names first: "base=..." would otherwise take the layer of "base/head=...". */
static stw_status *pair_all_renamed(pairer *p, const stw_keras_pairing *all,
                                    const stw_warm_start *options) {
    size_t longest = 0;
    for (size_t i = 0; i < options->rename_count; i++)
        if (strcspn(options->rename[i], "=") > longest) longest = strcspn(options->rename[i], "=");
    for (size_t length = longest + 1; length-- > 0;)
        for (size_t i = 0; i < options->rename_count; i++)
            if (strcspn(options->rename[i], "=") == length)
                STW_TRY(pair_renamed(p, all, options->rename[i]));
    return NULL;
}

stw_status *stw_keras_pair_layers(const stw_keras_identity *model, const stw_keras_identity *source,
                                  const stw_warm_start *options, stw_tf_pool *pool,
                                  stw_keras_pairing *out) {
    pairer p = {model, source, .pool = pool};
    candidates *lists[] = {&p.ours, &p.theirs, &p.our_group, &p.their_group};
    for (size_t i = 0; i < STW_COUNT(lists); i++)
        if (!(lists[i]->items = STW_TF_NEW(pool, candidate, out->model.count + out->source.count)))
            return stw_out_of_memory();
    STW_TRY(pair_all_renamed(&p, out, options));
    STW_TRY(add_rest(&p, &out->model, &p.ours));
    STW_TRY(add_rest(&p, &out->source, &p.theirs));
    return pair_round(&p);
}
