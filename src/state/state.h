/* The memory of the program that a run saves and restores: all of a loop's state, and what a
 * session has outside its model. One thread at a time changes the list. */
#ifndef STW_STATE_STATE_H
#define STW_STATE_STATE_H

#include <stdatomic.h>

#include "base/map.h"
#include "state/entry.h"

/* Where a checkpoint has an entry. TensorFlow's save op writes all of a bundle's tensors itself, so
 * what must go with any engine's state is in the note. Each place has its own names. */
typedef enum stw_place { STW_IN_BUNDLE, STW_IN_NOTE } stw_place;

typedef struct stw_tracked {
    stw_state_entry entry;
    bool is_optional; /* a checkpoint may lack it */
    void *initial;    /* in the note: the bytes when tracking began */
    int64_t dims[];
} stw_tracked;

typedef struct stw_state {
    atomic_size_t references;
    STW_ARRAY(stw_tracked *) tracked; /* those in the bundle come first */
    size_t tensor_count;
    stw_map tensors;     /* by name */
    stw_names droppable; /* names, or the start of some and a star */
} stw_state;

STW_MUST_USE stw_status *stw_state_create(stw_state **out);
stw_state *stw_state_retain(stw_state *state);
void stw_state_release(stw_state *state);

/* These copy the name and the shape, and borrow the memory. */
STW_MUST_USE stw_status *stw_state_track_tensor(stw_state *state, stw_state_entry entry);
STW_MUST_USE stw_status *stw_state_track_in_note(stw_state *state, const char *name, void *data,
                                                 size_t size, bool is_optional);
void stw_state_untrack_in_note(stw_state *state, const char *name);

/* Lets a resume leave behind what a checkpoint has under this name. */
STW_MUST_USE stw_status *stw_state_drop(stw_state *state, const char *name);
bool stw_state_may_drop(const stw_state *state, const char *name);

/* Lends the entry, or NULL. */
const stw_tracked *stw_state_find(const stw_state *state, stw_place place, const char *name);
STW_MUST_USE stw_status *stw_state_require(const stw_state *state, const char *name,
                                           const stw_tracked **out);

/* Appends the tensors `names`, or all if that is NULL, under `keys` unless that is NULL. */
STW_MUST_USE stw_status *stw_state_list(const stw_state *state, const char *const *names,
                                        const char *const *keys, size_t count, stw_entries *out);

/* Lends tensor `index`, or NULL past the last. */
const stw_state_entry *stw_state_tensor(const stw_state *state, size_t index);

/* The bytes of all tensors. */
size_t stw_state_size(const stw_state *state);

/* Whether the program's own progress is in it. Steward's bookkeeping is all optional. */
bool stw_state_has_required(const stw_state *state);

#endif
