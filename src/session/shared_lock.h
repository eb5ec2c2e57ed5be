/* An engine holds each run directory's lock once, for all of its hooks and savers. Thread-safe. */
#ifndef STW_SESSION_SHARED_LOCK_H
#define STW_SESSION_SHARED_LOCK_H

#include <steward/engine.h>

#include "checkpoint/run_directory.h"

typedef enum stw_claim {
    STW_CLAIM_IF_HELD, /* gives NULL unless the engine has the lock already */
    STW_CLAIM_SHARE,   /* takes it if need be */
    STW_CLAIM_CREATE,  /* also creates the directory */
    STW_CLAIM_CHIEF,   /* and refuses a second chief on the same engine */
} stw_claim;

STW_MUST_USE stw_status *stw_engine_lock(stw_engine *engine, const char *path, stw_claim claim,
                                         stw_run_directory **out);

/* `directory` may be NULL. */
void stw_engine_unlock(stw_engine *engine, stw_run_directory *directory, stw_claim claim);

#endif
