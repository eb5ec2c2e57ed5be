/* Loads state from an open checkpoint. Each check names what does not fit, and changes nothing. */
#ifndef STW_STATE_RESTORE_H
#define STW_STATE_RESTORE_H

#include <steward/bundle.h>

#include "note.pb-c.h"
#include "state/state.h"

#define STW_CHANGED_MODEL_CURE                                                                     \
    "If the model has changed, use a new run directory and warm-start from this one"

/* With `may_reshape`, any shape with as many elements fits. */
STW_MUST_USE stw_status *stw_check_stored(const stw_bundle *bundle, const stw_tensor_info *wanted,
                                          bool may_reshape);

/* Checks all of the entries, and then loads them. `cure` ends the message about one that is missing
 * or does not fit. */
STW_MUST_USE stw_status *stw_entries_load(const stw_entries *entries, const stw_bundle *bundle,
                                          const char *cure);

/* Gets the state ready for `bundle`: marks the optional entries that it lacks, and has the
 * collections make room. Appends what is then to be loaded, except for the frozen shard. */
STW_MUST_USE stw_status *stw_state_prepare(stw_state *state, const stw_bundle *bundle,
                                           const Stw__Note *note, stw_entries *out);

/* Whether an entry of a note is Steward's bookkeeping, and not the program's state. */
bool stw_is_own_state(const char *name);

/* Lends the bytes, or NULL. `note` may be NULL. */
const ProtobufCBinaryData *stw_note_find_state(const Stw__Note *note, const char *name);

STW_MUST_USE stw_status *stw_state_check_note(const stw_state *state, const Stw__Note *note);

/* An entry that `note` lacks gets its initial bytes, and so does each if `note` is NULL. */
void stw_state_load_note(const stw_state *state, const Stw__Note *note);

/* For a run that goes on saving: these fail if it would lose what the checkpoint has, unless the
 * program has let that go with the function `drop`. `saved` has the tensors that it saves. */
STW_MUST_USE stw_status *stw_state_check_keeps_tensors(const stw_state *state, const stw_map *saved,
                                                       const stw_bundle *bundle, const char *drop);
STW_MUST_USE stw_status *stw_state_check_keeps_note(const stw_state *state, const Stw__Note *note,
                                                    const char *drop);

#endif
