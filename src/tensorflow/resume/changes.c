/* Describes the difference between two fingerprints. Parts that both have cancel out. A remaining
 * part was changed if the other side has one of the same group (the same name or op type), and
 * otherwise was added or removed. */
#include <stdlib.h>
#include <string.h>

#include "tensorflow/resume/parts.h"

enum { MAX_SHOWN = 5 };

typedef struct {
    stw_tf_part *parts; /* copies, whose counts go down as they are accounted for */
    size_t count;
} side;

typedef struct {
    stw_tf_pool *pool;
    side before, now;
    const char *text;
    size_t change_count;
    bool lacks_memory;
} comparison;

static stw_status *copy_side(stw_tf_pool *pool, const Stw__Fingerprint *from, side *out) {
    *out = (side){STW_TF_NEW(pool, stw_tf_part, from->n_part), from->n_part};
    if (!out->parts) return stw_out_of_memory();
    for (size_t i = 0; i < out->count; i++) out->parts[i] = *from->part[i];
    return NULL;
}

static void say(comparison *c, const char *sentence) {
    if (sentence && (strstr(c->text, sentence) || c->change_count++ >= MAX_SHOWN)) return;
    const char *longer =
        sentence ? STW_TF_TEXT(c->pool, "%s%s%s", c->text, *c->text ? "; " : "", sentence) : NULL;
    c->lacks_memory |= !longer;
    if (longer) c->text = longer;
}

#define SAY(c, ...) say((c), STW_TF_TEXT((c)->pool, __VA_ARGS__))

static const char *noun(const stw_tf_part *part) {
    switch (part->kind) {
    case STW_PART(CONSTANT): return "the constant";
    case STW_PART(VARIABLE): return "the variable";
    case STW_PART(INPUT): return "the input";
    case STW_PART(LEARNING_RATE): return "the learning rate";
    case STW_PART(SETTING): return "the setting";
    default: return "the op";
    }
}

static void say_changed(comparison *c, const stw_tf_part *before, const stw_tf_part *now) {
    if (now->kind == STW_PART(CONTENTS))
        SAY(c, "%s has other contents", now->text);
    else if (now->kind == STW_PART(OP))
        SAY(c, "the %s op '%s' has other attributes or another body", now->text, now->name);
    else if (*before->text && *now->text && strcmp(before->text, now->text) != 0)
        SAY(c, "%s '%s' was %s and is now %s", noun(now), now->name, before->text, now->text);
    else
        SAY(c, "%s '%s' has other values", noun(now), now->name);
}

static void say_unmatched(comparison *c, const stw_tf_part *part, const char *verdict) {
    if (part->kind == STW_PART(CONTENTS))
        SAY(c, "%s is %s", part->text, verdict);
    else if (part->kind == STW_PART(OP))
        SAY(c, "the %s op '%s' is %s", part->text, part->name, verdict);
    else
        SAY(c, "%s '%s' is %s", noun(part), part->name, verdict);
}

typedef enum { SAME_GROUP = 1, SAME_HASH = 2 } criteria;

static bool are_alike(const stw_tf_part *a, const stw_tf_part *b, int wanted) {
    return a->kind == b->kind && a->count > 0 && b->count > 0 &&
           (!(wanted & SAME_GROUP) || a->group == b->group) &&
           (!(wanted & SAME_HASH) || a->hash == b->hash);
}

static void pair_up(comparison *c, Stw__Fingerprint__Part__Kind kind, int wanted) {
    for (stw_tf_part *now = c->now.parts; now < c->now.parts + c->now.count; now++) {
        for (size_t i = 0; now->kind == kind && now->count > 0 && i < c->before.count; i++) {
            stw_tf_part *before = &c->before.parts[i];
            if (!are_alike(before, now, wanted)) continue;
            if (!(wanted & SAME_HASH)) say_changed(c, before, now);
            uint32_t common = before->count < now->count ? before->count : now->count;
            before->count -= common;
            now->count -= common;
        }
    }
}

static void list_rest(comparison *c, Stw__Fingerprint__Part__Kind kind, const side *from,
                      const char *verdict) {
    for (size_t i = 0; i < from->count; i++)
        if (from->parts[i].kind == kind && from->parts[i].count > 0)
            say_unmatched(c, &from->parts[i], verdict);
}

static size_t count_rest(const side *from, Stw__Fingerprint__Part__Kind kind) {
    size_t count = 0;
    for (size_t i = 0; i < from->count; i++)
        count += from->parts[i].kind == kind && from->parts[i].count > 0;
    return count;
}

/* Reports the most informative kinds first. A truncated list lacks some of the model's constants
 * and ops, so those cannot be reported as new or gone. */
static void compare(comparison *c, bool has_all_parts) {
    static const Stw__Fingerprint__Part__Kind kinds[] = {
        STW_PART(SETTING),  STW_PART(LEARNING_RATE), STW_PART(CONTENTS), STW_PART(INPUT),
        STW_PART(VARIABLE), STW_PART(CONSTANT),      STW_PART(OP)};
    for (size_t i = 0; i < STW_COUNT(kinds); i++) {
        pair_up(c, kinds[i], SAME_GROUP | SAME_HASH);
        pair_up(c, kinds[i], SAME_HASH); /* renamed */
        if (kinds[i] != STW_PART(OP)) pair_up(c, kinds[i], SAME_GROUP);
        bool is_only_one =
            count_rest(&c->now, kinds[i]) == 1 && count_rest(&c->before, kinds[i]) == 1;
        if (is_only_one && (kinds[i] == STW_PART(CONSTANT) || kinds[i] == STW_PART(CONTENTS)))
            pair_up(c, kinds[i], 0); /* renamed and changed */
    }
    for (size_t i = 0; i < STW_COUNT(kinds); i++) {
        if (kinds[i] == STW_PART(OP)) pair_up(c, kinds[i], SAME_GROUP);
        if (kinds[i] == STW_PART(CONSTANT) || (kinds[i] == STW_PART(OP) && !has_all_parts))
            continue; /* a constant comes and goes with its op */
        list_rest(c, kinds[i], &c->now, "new");
        list_rest(c, kinds[i], &c->before, "gone");
    }
    if (c->change_count > 0 || !has_all_parts) return;
    list_rest(c, STW_PART(CONSTANT), &c->now, "new");
    list_rest(c, STW_PART(CONSTANT), &c->before, "gone");
}

stw_status *stw_tf_describe_changes(const Stw__Fingerprint *before, const Stw__Fingerprint *now,
                                    stw_tf_pool *pool, const char **out) {
    comparison c = {.pool = pool, .text = ""};
    STW_TRY(copy_side(pool, before, &c.before));
    STW_TRY(copy_side(pool, now, &c.now));
    bool has_all_parts = before->has_all_parts && now->has_all_parts;
    compare(&c, has_all_parts);
    if (strcmp(before->target, now->target) != 0)
        SAY(&c, "'%s' trained it, and now '%s' does", before->target, now->target);
    if (c.change_count == 0)
        say(&c, has_all_parts ? "its ops, constants and variables are connected in another way"
                              : "it has other ops, constants or connections");
    *out = c.change_count <= MAX_SHOWN
               ? c.text
               : STW_TF_TEXT(pool, "%s; and %zu more", c.text, c.change_count - MAX_SHOWN);
    return *out && !c.lacks_memory ? NULL : stw_out_of_memory();
}
