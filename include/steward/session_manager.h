/* Gets a raw session whose model is ready: restored, initialised, or made so by another task.
 * The caller owns each session. Every call is thread-safe. */
#ifndef STEWARD_SESSION_MANAGER_H
#define STEWARD_SESSION_MANAGER_H

#include <steward/scaffold.h>

STW_BEGIN_DECLS

typedef struct stw_session_manager {
    size_t struct_size;
    const stw_session_config *config;
    const stw_scaffold *scaffold; /* used as it is: finalize it to get the default pieces */

    /* What the scaffold's saver restores: a directory's newest good checkpoint, or one prefix. */
    const char *checkpoint_dir;
    const char *checkpoint_path;
    bool wait_for_checkpoint; /* in the directory; if none comes in time, go on without */

    double max_wait_secs;      /* by default 7200 for a checkpoint, and forever for a chief */
    double recovery_wait_secs; /* the longest pause between two polls */
} stw_session_manager;

#define STW_SESSION_MANAGER_INIT                                                                   \
    STW_INIT(stw_session_manager, .max_wait_secs = STW_DEFAULT, .recovery_wait_secs = 30)

/* Fills the caller's `manager`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_session_manager_init(stw_session_manager *manager, size_t size);

/* For a chief: restores or else initialises, runs the local initialisation, and fails unless the
 * model is then ready. */
STW_API STW_MUST_USE stw_status *stw_session_manager_prepare(const stw_session_manager *manager,
                                                             stw_engine *engine, stw_session **out);

/* Restores if it can, and runs the local initialisation. `out_ready` is true only if a checkpoint
 * was restored and the model is ready. */
STW_API STW_MUST_USE stw_status *stw_session_manager_recover(const stw_session_manager *manager,
                                                             stw_engine *engine, stw_session **out,
                                                             bool *out_ready);

/* For a worker: waits until another task has made the model ready. STW_DEADLINE_EXCEEDED if that
 * takes too long. */
STW_API STW_MUST_USE stw_status *stw_session_manager_wait(const stw_session_manager *manager,
                                                          stw_engine *engine, stw_session **out);

STW_END_DECLS

#endif
