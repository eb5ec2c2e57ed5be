/* How the ranks of a group agree.
 *
 * Failure model. Any call may fail on one rank alone, and the ranks' clocks and signals differ. A
 * rank that acts on such a difference by itself leaves the others waiting for ever. So each one is
 * first put to the whole group here, and the ranks act only on what comes back, which is the same
 * on all. A rank that dies ends the job through its launcher.
 *
 * Every call is collective, and for the training thread. `self` is NULL for a process that trains
 * alone, which agrees with itself. */
#ifndef STW_GROUP_PEERS_H
#define STW_GROUP_PEERS_H

#include <stdatomic.h>

#include <steward/group.h>

#include "base/status.h"

typedef struct stw_peers {
    stw_group group;
    int on_this_host; /* how many ranks share this one's memory, itself included */
    _Atomic int64_t
        *waits; /* optional; counts the starts and the ends of exchanges, for the watchdog */
    stw_status *broken; /* no further exchange is possible */
    size_t part_size;
    uint64_t all[]; /* what the latest exchange gave */
} stw_peers;

/* Not collective. Gives NULL for no `group`, or for one of a single rank. */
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

/* These two need a `self`. The first sends up to STW_SMALL_MESSAGE bytes. The second sends up to
 * STW_GROUP_MESSAGE_SIZE, and may only follow an exchange that has told all ranks so. */
STW_MUST_USE stw_status *stw_peers_exchange(stw_peers *self, stw_topic topic, const void *mine,
                                            size_t size);
STW_MUST_USE stw_status *stw_peers_exchange_large(stw_peers *self, const void *mine, size_t size);

/* Lends what `rank` sent in the latest exchange. */
const void *stw_peers_part(const stw_peers *self, int rank);

/* Takes this rank's `status`, and returns the most severe of all, which names its rank unless
 * that is 0. */
STW_MUST_USE stw_status *stw_peers_agree(stw_peers *self, stw_status *status);

/* Sets `flag` if any rank has. */
STW_MUST_USE stw_status *stw_peers_any(stw_peers *self, bool *flag);

/* Gives all ranks the text of rank 0, which has room for STW_GROUP_MESSAGE_SIZE bytes. */
STW_MUST_USE stw_status *stw_peers_broadcast(stw_peers *self, char *text);

#endif
