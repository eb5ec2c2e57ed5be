/* Loading checkpoints into a session, after checking that they suit the model. */
#ifndef STW_SESSION_RESTORE_H
#define STW_SESSION_RESTORE_H

#include <steward/saver.h>

#include "checkpoint/checkpoint.h"

/* Loads the saver's variables alone. */
STW_MUST_USE stw_status *stw_restore_variables(stw_saver *saver, stw_session *session,
                                               const stw_checkpoint *checkpoint);

/* These resume a run: they also load the tracked bytes and the counted step. If the engine holds
 * the directory's lock, the directory is repaired too. */
STW_MUST_USE stw_status *stw_resume_from_prefix(stw_saver *saver, stw_session *session,
                                                const char *prefix);
STW_MUST_USE stw_status *stw_resume_from_directory(stw_saver *saver, stw_session *session,
                                                   const char *directory, bool *out_found);

#endif
