/* Bytes outside the model that a resumed run needs, such as a data position. They travel in a
 * checkpoint's note, so they are committed with the weights or not at all. */
#ifndef STW_CHECKPOINT_TRACKED_STATE_H
#define STW_CHECKPOINT_TRACKED_STATE_H

#include "base/memory.h"
#include "note.pb-c.h"

typedef struct stw_tracked_bytes {
    char *name;
    void *data;
    size_t size;
    bool optional;
    void *initial; /* the bytes when tracking began */
} stw_tracked_bytes;

typedef STW_ARRAY(stw_tracked_bytes) stw_tracked_state;

STW_MUST_USE stw_status *stw_tracked_state_add(stw_tracked_state *state, const char *name,
                                               void *data, size_t size, bool optional);
void stw_tracked_state_remove(stw_tracked_state *state, const char *name);
void stw_tracked_state_free(stw_tracked_state *state);

/* Whether a checkpoint has to have any of it. */
bool stw_tracked_state_is_required(const stw_tracked_state *state);

/* Puts the initial bytes back. */
void stw_tracked_state_reset(const stw_tracked_state *state);

/* Appends the current bytes to `out`, as fields of a note. */
STW_MUST_USE stw_status *stw_tracked_state_pack(const stw_tracked_state *state, stw_buffer *out);

/* Fails, naming the entry, unless `note` can be loaded. */
STW_MUST_USE stw_status *stw_tracked_state_check(const stw_tracked_state *state,
                                                 const Stw__Note *note);
void stw_tracked_state_load(const stw_tracked_state *state, const Stw__Note *note);

#endif
