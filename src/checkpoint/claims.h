/* The run directories that one engine or loop has open. It holds each one's lock once, for all of
 * its hooks and savers. Thread-safe. */
#ifndef STW_CHECKPOINT_CLAIMS_H
#define STW_CHECKPOINT_CLAIMS_H

#include <pthread.h>

#include "checkpoint/run_directory.h"

/* Free `held.items` once it is empty. */
typedef struct stw_claims {
    pthread_mutex_t mutex;
    STW_ARRAY(struct stw_held_directory) held;
} stw_claims;

#define STW_CLAIMS_INIT                                                                            \
    { .mutex = PTHREAD_MUTEX_INITIALIZER }

typedef enum stw_claim {
    STW_CLAIM_IF_HELD, /* gives NULL unless the lock is held already */
    STW_CLAIM_SHARE,   /* takes the lock unless it is held already */
    STW_CLAIM_SAVING,  /* also creates the directory; for periodic saves */
    STW_CLAIM_CHIEF,   /* also creates the directory, and refuses a second chief */
} stw_claim;

STW_MUST_USE stw_status *stw_claim_directory(stw_claims *claims, const char *path, stw_claim claim,
                                             stw_run_directory **out);

/* `directory` may be NULL. */
void stw_unclaim_directory(stw_claims *claims, stw_run_directory *directory, stw_claim claim);

/* Whether `directory` is claimed for periodic saves, so that retention will eventually delete its
 * current checkpoints. */
bool stw_is_claimed_for_saving(stw_claims *claims, const stw_run_directory *directory);

#endif
