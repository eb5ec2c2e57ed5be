/* A capture: the state at one moment, in the form in which a save writes it. */
#ifndef STW_STATE_CAPTURE_H
#define STW_STATE_CAPTURE_H

#include "state/frozen.h"
#include "state/snapshot.h"
#include "state/transfer.h"

/* It starts as {0}, and is made anew for each save. */
typedef struct stw_capture {
    stw_entries entries;
    stw_frozen frozen;
    bool may_be_empty;     /* having no entries is valid, as with an empty collection */
    bool is_copy;          /* no step can change it, so training may go on */
    stw_buffer note;       /* encoded fields of the checkpoint's note */
    stw_buffer meta_graph; /* empty for none */

    /* The three callbacks are optional. `save_op` is an engine's own save op, which writes the
     * bundle in place of `entries`. */
    stw_status *(*save_op)(void *user, const char *prefix);
    /* Waits, on the writing thread, for a copy that is still being made. */
    stw_status *(*await_copy)(void *user);
    void (*release)(void *user);
    void *user;

    /* The copy of a loop's state, which may still be in progress. Both are set, or neither. */
    stw_snapshot *snapshot;
    stw_transfer *transfer;
} stw_capture;

void stw_capture_free(stw_capture *capture);

bool stw_capture_is_empty(const stw_capture *capture);

/* Adds the current bytes of the entries that go into the note, and the collections' names. */
STW_MUST_USE stw_status *stw_capture_note(stw_capture *capture, const stw_state *state);

/* Makes the capture write `tensors[i]` in place of entry i. Borrows the tensors. */
void stw_capture_use_copy(stw_capture *capture, const stw_tensor *const *tensors);

/* Writes the bundle, without syncing it. If `shared` is not NULL, the bundle reuses its frozen
 * shard. `out_nan` gets the names of the entries that hold NaN, unless a save op does the
 * writing. */
STW_MUST_USE stw_status *stw_capture_write(const stw_capture *capture, const char *prefix,
                                           const stw_bundle *shared, stw_names *out_nan);

/* Larger buffers in host memory are copied on several cores, or during the next step. */
enum { STW_SMALL_BUFFER = 65536 };

/* Whether a save that overlaps the next step copies this entry during that step, not before it. */
bool stw_state_entry_is_copied_late(const stw_state_entry *entry);

/* Adds the entries to `snapshot`, and lends its tensors in `out`. `out` is NULL if the copy would
 * exceed `limit` bytes or the available memory.
 *
 * Large buffers are left for stw_snapshot_copy(). With `may_overlap`, that call may run during the
 * next step, so buffers that may move are copied now. Copies from devices are left to `transfer`,
 * unless it is NULL. */
STW_MUST_USE stw_status *stw_entries_snapshot(const stw_entries *entries, stw_snapshot *snapshot,
                                              stw_transfer *transfer, size_t limit,
                                              bool may_overlap, const stw_tensor *const **out);

#endif
