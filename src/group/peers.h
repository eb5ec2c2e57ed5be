/* How the ranks of a group agree.
 *
 * Failure model. Any call may fail on one rank alone, and the ranks' clocks and signals differ. A
 * rank that acts on such a difference by itself leaves the others waiting for ever. So every local
 * result is first exchanged with the whole group, and the ranks act only on the combined result,
 * which is the same on all. A rank that dies ends the job through its launcher.
 *
 * Every call is collective, and only for the training thread. `self` is NULL for a process that
 * trains alone, and the calls then keep its own result. */
#ifndef STW_GROUP_PEERS_H
#define STW_GROUP_PEERS_H

#include <stdatomic.h>

#include <steward/group.h>

#include "base/status.h"

typedef struct stw_peers {
    stw_group group;
    int on_this_host; /* how many ranks share this one's memory, itself included */
    /* Optional. Counts the starts and the ends of exchanges, for the watchdog. */
    _Atomic int64_t *waits;
    stw_status *broken; /* once set, every exchange fails with this error */
    size_t part_size;
    uint64_t all[]; /* every rank's part of the latest exchange */
} stw_peers;

/* Not collective. Gives NULL if `group` is NULL or has a single rank. */
STW_MUST_USE stw_status *stw_peers_create(const stw_group *group, stw_peers **out);
void stw_peers_destroy(stw_peers *self);

static inline int stw_peers_rank(const stw_peers *self) {
    return self ? self->group.rank : 0;
}

static inline int stw_peers_size(const stw_peers *self) {
    return self ? self->group.size : 1;
}

/* What an exchange is about. Ranks that disagree on it have made different calls. */
typedef enum stw_topic {
    STW_ABOUT_STATUS = 1,
    STW_ABOUT_FLAG,
    STW_ABOUT_OPTIONS,
    STW_ABOUT_ENTRIES,
    STW_ABOUT_VALUE,
    STW_ABOUT_STEP,
    STW_ABOUT_FINISH,
} stw_topic;

enum { STW_SMALL_MESSAGE = 56 };

/* All-gathers `mine`; `self` must not be NULL. The first function sends up to STW_SMALL_MESSAGE
 * bytes. The second sends up to STW_GROUP_MESSAGE_SIZE and checks no topic, so an earlier exchange
 * must have established that all ranks will call it. */
STW_MUST_USE stw_status *stw_peers_exchange(stw_peers *self, stw_topic topic, const void *mine,
                                            size_t size);
STW_MUST_USE stw_status *stw_peers_exchange_large(stw_peers *self, const void *mine, size_t size);

/* Lends what `rank` sent in the latest exchange. */
const void *stw_peers_part(const stw_peers *self, int rank);

/* Takes this rank's `status`, and returns the most severe status of all ranks. Its message names
 * the rank that it came from, unless that is rank 0. */
STW_MUST_USE stw_status *stw_peers_agree(stw_peers *self, stw_status *status);

/* Sets `flag` on all ranks if it is set on any. */
STW_MUST_USE stw_status *stw_peers_any(stw_peers *self, bool *flag);

/* Copies rank 0's `text` to all ranks. `text` has room for STW_GROUP_MESSAGE_SIZE bytes. */
STW_MUST_USE stw_status *stw_peers_broadcast(stw_peers *self, char *text);

#endif
