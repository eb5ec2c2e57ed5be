/* The memory of the program that a run saves and restores: all of a loop's state, and what a
 * session has outside its model. One thread at a time changes the list. */
#ifndef STW_STATE_STATE_H
#define STW_STATE_STATE_H

#include <stdatomic.h>

#include "state/collection.h"

/* Where a checkpoint stores an entry: in the tensor bundle, or in the note, which is Steward's own
 * record beside it. TensorFlow's save op writes all of a bundle's tensors itself, so state that
 * must work with any engine goes in the note. Each place has its own namespace. */
typedef enum stw_place { STW_IN_BUNDLE, STW_IN_NOTE } stw_place;

typedef enum stw_freezing { STW_NOT_FROZEN, STW_FROZEN_FROM_START, STW_FROZEN_LATE } stw_freezing;

typedef struct stw_tracked {
    stw_state_entry entry;
    bool is_optional; /* a checkpoint may lack it */
    stw_fallback fill;
    void *initial; /* its initial bytes, if in the note, or optional without `fill.init` */
    stw_freezing frozen;
    int64_t dims[];
} stw_tracked;

/* What is known of the newest checkpoint's shard of frozen entries. Saves update it. */
typedef struct stw_frozen_shard {
    _Atomic uint32_t stored; /* a fingerprint of its entries, or 0 if they are not known */
    atomic_bool is_damaged;
    atomic_uint times_shared;
} stw_frozen_shard;

typedef struct stw_state {
    atomic_size_t references;
    STW_ARRAY(stw_tracked *) tracked; /* those in the bundle come first */
    size_t tensor_count;
    stw_map tensors; /* by name */
    STW_ARRAY(stw_state_collection) collections;
    stw_map collection_names; /* of those that have no prefix */
    bool has_prefixes;
    stw_names droppable; /* patterns of stored names that a resume may ignore */
    stw_frozen_shard frozen_shard;
    stw_copiers copiers; /* which the loop closes */
} stw_state;

/* A pattern is a whole name, or a prefix followed by `*`. */
bool stw_name_matches(const char *name, const char *pattern);

STW_MUST_USE stw_status *stw_state_create(stw_state **out);
stw_state *stw_state_retain(stw_state *state);
void stw_state_release(stw_state *state);

/* These copy the name and the shape, and borrow the memory. */
STW_MUST_USE stw_status *stw_state_track_tensor(stw_state *state, stw_state_entry entry);
STW_MUST_USE stw_status *stw_state_track_in_note(stw_state *state, const char *name, void *data,
                                                 size_t size, bool is_optional);
void stw_state_untrack_in_note(stw_state *state, const char *name);

/* Takes ownership of what `collection` owns, even on failure. */
STW_MUST_USE stw_status *stw_state_track_collection(stw_state *state, const char *name,
                                                    stw_state_collection collection);

/* Lets a resume ignore what a checkpoint has under this name or pattern. */
STW_MUST_USE stw_status *stw_state_drop(stw_state *state, const char *name);
bool stw_state_may_drop(const stw_state *state, const char *name);

/* These lend the entry called `name`. If there is none, the first returns NULL and the second
 * fails. */
const stw_tracked *stw_state_find(const stw_state *state, stw_place place, const char *name);
STW_MUST_USE stw_status *stw_state_require(const stw_state *state, const char *name,
                                           const stw_tracked **out);

/* Lends the collection that an entry of this name would be in, or NULL. */
stw_state_collection *stw_state_find_collection(const stw_state *state, const char *name);

/* Calls `visit` for each tensor that `pattern` matches. Fails if there is none. */
typedef stw_status *stw_tracked_fn(stw_state *state, stw_tracked *tracked, void *user);
STW_MUST_USE stw_status *stw_state_visit(stw_state *state, const char *pattern,
                                         stw_tracked_fn *visit, void *user);

/* Appends the tensors called `names`, or all tensors if `names` is NULL. `keys`, if not NULL, gives
 * the names to store them under. */
STW_MUST_USE stw_status *stw_state_list(const stw_state *state, const char *const *names,
                                        const char *const *keys, size_t count, stw_entries *out);

/* Lends tensor `index`, or NULL past the last. */
const stw_state_entry *stw_state_tensor(const stw_state *state, size_t index);

/* Appends what a save must copy: the tensors that are not frozen, and the collections' entries. */
STW_MUST_USE stw_status *stw_state_list_changing(const stw_state *state, stw_entries *out);

static inline bool stw_state_has_tensors(const stw_state *state) {
    return state->tensor_count > 0 || state->collections.count > 0;
}

/* Whether any entry is not optional, which means that the program tracks state of its own.
 * Steward's bookkeeping is all optional. */
bool stw_state_has_required(const stw_state *state);

#endif
