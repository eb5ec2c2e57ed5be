#include "support/ranks.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "support/test.h"

size_t exchange_count;
size_t exchanged_bytes;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int arrived;
static size_t message_size;
static bool has_one_left, is_out_of_step;
static char *boards[2]; /* in turn, so that a quick rank overwrites nothing that a slow one needs */

typedef struct {
    stw_group group;
    rank_program *program;
    pthread_t thread;
    stw_status *result;
} rank;

static stw_status *all_gather(void *user, const void *mine, void *all, size_t size) {
    const stw_group *group = user;
    pthread_mutex_lock(&mutex);
    size_t round = exchange_count;
    is_out_of_step |= arrived > 0 && size != message_size;
    message_size = size;
    memcpy(boards[round % 2] + (size_t)group->rank * size, mine, size);
    if (++arrived == group->size) {
        arrived = 0;
        exchange_count++;
        exchanged_bytes += size * (size_t)group->size;
        pthread_cond_broadcast(&changed);
    }
    while (exchange_count == round && !has_one_left) pthread_cond_wait(&changed, &mutex);
    bool has_failed = is_out_of_step |= exchange_count == round;
    pthread_mutex_unlock(&mutex);
    if (has_failed) return stw_status_format(STW_INTERNAL, "this would hang");
    memcpy(all, boards[round % 2], size * (size_t)group->size);
    return NULL;
}

static void *run_rank(void *argument) {
    rank *self = argument;
    self->result = self->program(&self->group);
    pthread_mutex_lock(&mutex);
    has_one_left = true;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&mutex);
    return NULL;
}

static const char *describe(const stw_status *status) {
    return status ? text("%d %s", stw_status_code(status), stw_status_message(status)) : "";
}

stw_status *run_ranks(int size, rank_program *program) {
    exchange_count = exchanged_bytes = 0;
    arrived = 0;
    has_one_left = is_out_of_step = false;
    rank *ranks = calloc((size_t)size, sizeof *ranks);
    for (int i = 0; i < 2; i++) boards[i] = malloc((size_t)size * STW_GROUP_MESSAGE_SIZE);
    assert_true(ranks && boards[0] && boards[1]);
    for (int i = 0; i < size; i++) {
        ranks[i].group =
            (stw_group){sizeof(stw_group), i, size, all_gather, .user = &ranks[i].group};
        ranks[i].program = program;
        assert_int_equal(pthread_create(&ranks[i].thread, NULL, run_rank, &ranks[i]), 0);
    }
    for (int i = 0; i < size; i++) pthread_join(ranks[i].thread, NULL);
    assert_false(is_out_of_step);
    stw_status *result = ranks[0].result;
    for (int i = 1; i < size; i++) {
        assert_string_equal(describe(ranks[i].result), describe(result));
        stw_status_free(ranks[i].result);
    }
    free(boards[0]);
    free(boards[1]);
    free(ranks);
    return result;
}
