#include "group/peers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/options.h"

enum { MOST_RANKS = 99999 }; /* a shard's name has five digits */

STW_DEFINE_INIT(stw_group, STW_GROUP_INIT)

stw_status *stw_peers_create(const stw_group *group, stw_peers **out) {
    *out = NULL;
    stw_group whole = STW_GROUP_INIT;
    STW_TRY(STW_READ_OPTIONS(&whole, group));
    if (whole.rank < 0 || whole.rank >= whole.size || whole.size > MOST_RANKS ||
        (whole.size > 1 && !whole.all_gather))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "a group needs a size from 1 to %d, a rank below that, and an "
                                 "all_gather function; this is rank %d of %d",
                                 MOST_RANKS, whole.rank, whole.size);
    if (whole.size == 1) return NULL;
    *out = malloc(sizeof **out + (size_t)whole.size * STW_GROUP_MESSAGE_SIZE);
    if (!*out) return stw_out_of_memory();
    **out = (stw_peers){whole, .on_this_host = 1};
    return NULL;
}

void stw_peers_destroy(stw_peers *self) {
    if (self) stw_status_free(self->broken);
    free(self);
}

/* ---- Exchanges ---- */

typedef struct {
    char payload[STW_SMALL_MESSAGE];
    uint64_t topic;
} small_message;

stw_status *stw_peers_exchange_large(stw_peers *self, const void *mine, size_t size) {
    if (self->broken) return stw_status_clone(self->broken);
    self->part_size = size;
    if (self->waits) ++*self->waits;
    stw_status *failure = self->group.all_gather(self->group.user, mine, self->all, size);
    if (self->waits) ++*self->waits;
    /* STW_INTERNAL, because nothing retries that code. */
    if (failure)
        self->broken = stw_status_format(STW_INTERNAL, "rank %d has lost its group: %s",
                                         self->group.rank, stw_status_message(failure));
    stw_status_free(failure);
    return stw_status_clone(self->broken);
}

const void *stw_peers_part(const stw_peers *self, int rank) {
    return (const char *)self->all + (size_t)rank * self->part_size;
}

stw_status *stw_peers_exchange(stw_peers *self, stw_topic topic, const void *mine, size_t size) {
    small_message message = {.topic = topic};
    memcpy(message.payload, mine, size);
    STW_TRY(stw_peers_exchange_large(self, &message, sizeof message));
    const small_message *all = stw_peers_part(self, 0);
    for (int rank = 1; !self->broken && rank < self->group.size; rank++)
        if (all[rank].topic != all[0].topic)
            self->broken = stw_status_format(STW_INTERNAL,
                                             "ranks 0 and %d are at different points of their "
                                             "loops: all must call stw_loop_next() as often",
                                             rank);
    return stw_status_clone(self->broken);
}

stw_status *stw_peers_any(stw_peers *self, bool *flag) {
    if (!self) return NULL;
    STW_TRY(stw_peers_exchange(self, STW_ABOUT_FLAG, flag, sizeof *flag));
    for (int rank = 0; rank < self->group.size; rank++)
        *flag |= *(const bool *)stw_peers_part(self, rank);
    return NULL;
}

static stw_status *take_text_of(stw_peers *self, int rank, char *text) {
    STW_TRY(stw_peers_exchange_large(self, text, STW_GROUP_MESSAGE_SIZE));
    memcpy(text, stw_peers_part(self, rank), STW_GROUP_MESSAGE_SIZE);
    return NULL;
}

stw_status *stw_peers_broadcast(stw_peers *self, char *text) {
    return self ? take_text_of(self, 0, text) : NULL;
}

/* ---- Statuses ---- */

typedef struct {
    int32_t severity;
    int32_t code;
    int64_t is_nan;
    stw_refused_save refused_save;
} status_summary;

/* Ranks the statuses: a fatal error outranks one that a restore or a rollback may cure, which
 * outranks a clean stop. */
static int severity(const stw_status *status) {
    stw_code code = stw_status_code(status);
    if (code == STW_OK) return 0;
    if (code == STW_OUT_OF_RANGE || code == STW_PREEMPTED) return 1;
    if (code == STW_ABORTED || code == STW_UNAVAILABLE) return 2;
    return code == STW_DATA_LOSS || stw_status_is_nan(status) ? 3 : 4;
}

/* A message that is too long keeps its start and its end, which has the cause. */
static void copy_message(const stw_status *status, char text[STW_GROUP_MESSAGE_SIZE]) {
    enum { HALF = STW_GROUP_MESSAGE_SIZE / 2 - 4 };
    const char *message = status ? stw_status_message(status) : "";
    const char *advice = stw_status_is_nan(status) ? strstr(message, STW_NAN_ADVICE) : NULL;
    int length = (int)(advice ? (size_t)(advice - message) : strlen(message));
    memset(text, 0, STW_GROUP_MESSAGE_SIZE);
    if (length < STW_GROUP_MESSAGE_SIZE)
        memcpy(text, message, (size_t)length);
    else
        (void)snprintf(text, STW_GROUP_MESSAGE_SIZE, "%.*s ... %.*s", HALF, message, HALF,
                       message + length - HALF);
}

static stw_status *adopt_worst(stw_peers *self, char *text) {
    status_summary worst = {0};
    int worst_rank = 0;
    for (int rank = 0; rank < self->group.size; rank++) {
        const status_summary *other = stw_peers_part(self, rank);
        if (other->severity > worst.severity) worst = *other, worst_rank = rank;
    }
    if (worst.severity == 0) return NULL;
    STW_TRY(take_text_of(self, worst_rank, text));
    char origin[32] = "";
    if (worst_rank > 0) (void)snprintf(origin, sizeof origin, "rank %d: ", worst_rank);
    if (!worst.is_nan) return stw_status_format((stw_code)worst.code, "%s%s", origin, text);
    stw_status *status = stw_nan_error("%s%s", origin, text);
    stw_status_set_refused_save(status, worst.refused_save);
    return status;
}

stw_status *stw_peers_agree(stw_peers *self, stw_status *status) {
    if (!self) return status;
    char text[STW_GROUP_MESSAGE_SIZE];
    copy_message(status, text);
    const status_summary mine = {severity(status), (int32_t)stw_status_code(status),
                                 stw_status_is_nan(status), stw_status_refused_save(status)};
    stw_status_free(status);
    STW_TRY(stw_peers_exchange(self, STW_ABOUT_STATUS, &mine, sizeof mine));
    return adopt_worst(self, text);
}
