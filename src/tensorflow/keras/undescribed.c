/* Matching without descriptions, as for a folder from model.export() or a run of Steward 0.1.0.
 *
 * A variable's own name may lack its layer's: each kernel of a subclassed model is
 * "my_model/kernel". But one model has the same list of names in each export, apart from their
 * numbers. Where the two lists agree, the weights go in their order. */
#include <string.h>

#include "tensorflow/keras/transfer.h"

/* Returns the weight after `last`, or the first if `last` is NULL. Returns NULL at the end. */
static const stw_keras_entry *next_weight(const stw_keras_identity *in,
                                          const stw_keras_entry *last) {
    for (const stw_keras_entry *it = last ? last + 1 : in->entries; it < in->entries + in->count;
         it++)
        if (it->role == STW_KERAS_WEIGHT) return it;
    return NULL;
}

#define FOR_EACH_PAIR(own, theirs, self) /* NOLINTBEGIN(bugprone-macro-parentheses) */             \
    for (const stw_keras_entry *own = next_weight((self)->model, NULL),                            \
                               *theirs = next_weight(&(self)->source, NULL);                       \
         own && theirs;                                                                            \
         own = next_weight((self)->model, own), theirs = next_weight(&(self)->source, theirs))
/* NOLINTEND(bugprone-macro-parentheses) */

static bool is_named_by_user(const stw_keras_transfer *self, const char *name) {
    const stw_keras_identity *described = self->model->is_described ? self->model : &self->source;
    size_t stem = stw_keras_stem_length(name, strlen(name));
    for (size_t i = 0; i < described->automatic.count; i++)
        if (stw_keras_are_alike(described->automatic.items[i], name)) return false;
    return described->is_described || !name[stem];
}

const char *stw_keras_find_moved_layer(const stw_keras_transfer *self) {
    FOR_EACH_PAIR (own, theirs, self) {
        const char *name = stw_keras_last_name(own->layer);
        if (strcmp(name, stw_keras_last_name(theirs->layer)) == 0 || !is_named_by_user(self, name))
            continue;
        FOR_EACH_PAIR (other, elsewhere, self) {
            if (strcmp(name, stw_keras_last_name(elsewhere->layer)) == 0 &&
                strcmp(name, stw_keras_last_name(other->layer)) != 0)
                return own->layer;
        }
    }
    return NULL;
}

static size_t count_weights(const stw_keras_identity *identity) {
    size_t count = 0;
    STW_KERAS_FOR_EACH (entry, identity) count += entry->role == STW_KERAS_WEIGHT;
    return count;
}

static bool have_same_weights(const stw_keras_transfer *self) {
    FOR_EACH_PAIR (own, theirs, self) {
        if (!stw_keras_are_alike(own->full_name, theirs->full_name)) return false;
    }
    return count_weights(self->model) == count_weights(&self->source) &&
           !stw_keras_find_moved_layer(self);
}

bool stw_keras_match_in_order(stw_keras_transfer *self) {
    if (!have_same_weights(self)) return false;
    FOR_EACH_PAIR (own, theirs, self) {
        FOR_EACH_PAIR (other, elsewhere, self) {
            if (stw_keras_orders_differ(own->layer, other->layer, theirs->layer, elsewhere->layer))
                return false;
        }
    }
    FOR_EACH_PAIR (own, theirs, self) *stw_keras_from(self, own) = theirs;
    return true;
}

/* ---- The whole state, as Steward 0.1.0 saved it ----
 * Its keys are the current ones, with two exceptions. The list "others" has a different order in
 * each export. And "optimizer" has slots for all weights, even if a train_step updates only
 * some. */

typedef bool name_test(const char *a, const char *b);

static bool are_equal(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

/* Compares all but the last names: a checkpoint numbers weights that share a name, and an export
 * does not. */
static bool have_same_scope(const char *a, const char *b) {
    size_t length = (size_t)(stw_keras_last_name(a) - a);
    return length == (size_t)(stw_keras_last_name(b) - b) && strncmp(a, b, length) == 0;
}

static bool is_same_or_numbered(const char *own, const char *theirs) {
    size_t length = strlen(own);
    return strncmp(own, theirs, length) == 0 && stw_keras_are_alike(theirs + length, "");
}

static size_t count_list(const stw_keras_identity *identity, const char *list) {
    size_t count = 0;
    STW_KERAS_FOR_EACH (entry, identity) count += stw_keras_is_in_list(entry, list);
    return count;
}

static bool lists_agree(const stw_keras_transfer *self, const char *list, name_test *test) {
    STW_KERAS_FOR_EACH (own, self->model) {
        if (!stw_keras_is_in_list(own, list)) continue;
        const stw_keras_entry *theirs = stw_keras_entry_at(&self->source, own->key);
        if (!theirs || (test && !test(own->full_name, theirs->full_name))) return false;
    }
    return count_list(self->model, list) == count_list(&self->source, list);
}

static const stw_keras_entry *only_one_named(const stw_keras_identity *in, const char *name,
                                             name_test *test) {
    const stw_keras_entry *found = NULL;
    STW_KERAS_FOR_EACH (entry, in) {
        if (!test(entry->full_name, name)) continue;
        if (found) return NULL;
        found = entry;
    }
    return found;
}

bool stw_keras_match_legacy(stw_keras_transfer *self, bool is_same_model) {
    name_test *expected = is_same_model ? NULL : stw_keras_are_alike;
    if (!lists_agree(self, "weights", expected) || stw_keras_find_moved_layer(self)) return false;
    bool has_optimizer = lists_agree(self, "optimizer", expected);
    bool has_others =
        !self->model->is_described && lists_agree(self, "others", is_same_or_numbered);
    /* The numbers in names can be trusted if the same program made both exports. */
    bool trusts_numbers = lists_agree(self, "weights", have_same_scope);
    STW_KERAS_FOR_EACH (own, self->model) {
        if (!*own->key || (own->role == STW_KERAS_METRIC && stw_keras_is_in_list(own, "others")))
            continue; /* a counter of evaluations, which 0.1.0 lacked */
        bool has_moved = (!has_optimizer && stw_keras_is_in_list(own, "optimizer")) ||
                         (!has_others && stw_keras_is_in_list(own, "others"));
        const stw_keras_entry *theirs =
            has_moved ? only_one_named(&self->source, own->full_name,
                                       trusts_numbers ? are_equal : stw_keras_are_alike)
                      : stw_keras_entry_at(&self->source, own->key);
        if (!theirs || !stw_keras_fits(self, own, theirs)) return false;
        *stw_keras_from(self, own) = theirs;
    }
    return true;
}
