/* The state of one moment, as a save takes it. */
#ifndef STW_STATE_CAPTURE_H
#define STW_STATE_CAPTURE_H

#include "state/frozen.h"
#include "state/snapshot.h"
#include "state/transfer.h"

/* It starts as {0}, and is made anew for each save. */
typedef struct stw_capture {
    stw_entries entries;
    stw_frozen frozen;
    bool may_be_empty;     /* a collection with no entries is a state to save too */
    bool is_copy;          /* it borrows nothing that a step changes, so training may go on */
    stw_buffer note;       /* encoded fields of the checkpoint's note */
    stw_buffer meta_graph; /* empty for none */

    /* Each is optional. An engine's own save op writes the bundle in place of `entries`. */
    stw_status *(*save_op)(void *user, const char *prefix);
    /* Waits, on the writing thread, for a copy that is still being made. */
    stw_status *(*await_copy)(void *user);
    void (*release)(void *user);
    void *user;

    /* Both or neither. The copy of a loop's state, which may still be on its way. */
    stw_snapshot *snapshot;
    stw_transfer *transfer;
} stw_capture;

void stw_capture_free(stw_capture *capture);

bool stw_capture_is_empty(const stw_capture *capture);

/* Adds the current bytes of the entries that go into the note, and the collections' names. */
STW_MUST_USE stw_status *stw_capture_note(stw_capture *capture, const stw_state *state);

/* Borrows one tensor for each entry, to write in its place. */
void stw_capture_use_copy(stw_capture *capture, const stw_tensor *const *tensors);

/* Writes the bundle, unsynced, with the frozen shard of `shared` unless that is NULL. Unless a save
 * op does the writing, `out_nan` gets the names of the entries that hold NaN. */
STW_MUST_USE stw_status *stw_capture_write(const stw_capture *capture, const char *prefix,
                                           const stw_bundle *shared, stw_names *out_nan);

/* Larger buffers in host memory are copied on several cores, or beside the next step. */
enum { STW_SMALL_BUFFER = 65536 };

/* Whether a save that overlaps the next step copies the entry beside that. */
bool stw_state_entry_is_copied_late(const stw_state_entry *entry);

/* Fills `snapshot`, and lends its tensors, unless that takes more than `limit` bytes or than there
 * are. The large buffers are left for stw_snapshot_copy(). If that `may_overlap` the next step,
 * those that may move are copied now instead. Copies from devices are left to `transfer`, unless
 * that is NULL. */
STW_MUST_USE stw_status *stw_entries_snapshot(const stw_entries *entries, stw_snapshot *snapshot,
                                              stw_transfer *transfer, size_t limit,
                                              bool may_overlap, const stw_tensor *const **out);

#endif
