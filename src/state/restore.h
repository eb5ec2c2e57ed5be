/* Loads state from an open checkpoint. Each check names what does not fit, and changes nothing. */
#ifndef STW_STATE_RESTORE_H
#define STW_STATE_RESTORE_H

#include <steward/bundle.h>

#include "note.pb-c.h"
#include "state/state.h"

#define STW_CHANGED_MODEL_CURE                                                                     \
    "If the model has changed, use a new run directory and warm-start from this one"

/* Fails unless `bundle` has a tensor that fits `wanted`. With `may_reshape`, any shape with as many
 * elements fits. */
STW_MUST_USE stw_status *stw_check_stored(const stw_bundle *bundle, const stw_tensor_info *wanted,
                                          bool may_reshape);

/* Checks all of the entries, and then loads them. `cure` is the advice that ends the error message
 * if an entry is missing or does not fit. */
STW_MUST_USE stw_status *stw_entries_load(const stw_entries *entries, const stw_bundle *bundle,
                                          const char *cure);

/* Prepares the state for a restore from `bundle`: marks the optional entries that it lacks, and
 * lets the collections allocate. Appends the entries to load, except those in the frozen shard. */
STW_MUST_USE stw_status *stw_state_prepare(stw_state *state, const stw_bundle *bundle,
                                           const Stw__Note *note, stw_entries *out);

/* Whether an entry of a note is Steward's bookkeeping, and not the program's state. */
bool stw_is_own_state(const char *name);

/* Lends the bytes that `note` stores under `name`, or returns NULL. `note` may be NULL. */
const ProtobufCBinaryData *stw_note_find_state(const Stw__Note *note, const char *name);

STW_MUST_USE stw_status *stw_state_check_note(const stw_state *state, const Stw__Note *note);

/* Loads the entries that live in the note. An entry that `note` lacks gets its initial bytes. If
 * `note` is NULL, all do. */
void stw_state_load_note(const stw_state *state, const Stw__Note *note);

/* These fail if the checkpoint has state that this run does not save, and that retention would
 * therefore lose, unless the program has dropped it. `drop` names the function that does so, for
 * the message. `saved` has the names of the tensors that the run saves. */
STW_MUST_USE stw_status *stw_state_check_keeps_tensors(const stw_state *state, const stw_map *saved,
                                                       const stw_bundle *bundle, const char *drop);
STW_MUST_USE stw_status *stw_state_check_keeps_note(const stw_state *state, const Stw__Note *note,
                                                    const char *drop);

#endif
