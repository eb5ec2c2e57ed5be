/* Collections that hold replicas, shards and portable entries. */
#include "support/loops.h"
#include "support/ranks.h"
#include "support/test.h"

enum { WHOLE = 5, MOST_RANKS = 3 };

typedef struct {
    const stw_group *group;
    stw_loop *loop;
    int64_t offset, length;
    int64_t weight, statistic, own, moments[WHOLE];
    int64_t weight_in_prepare;
    bool has_moments; /* from the first step on */
} model;

static stw_loop_options options;
static model models[MOST_RANKS];
static void (*track)(stw_loop *, const char *, stw_list_fn *, stw_prepare_fn *, void *);
static int64_t own_apart, weight_apart, gap;

static stw_status *list(void *user, stw_listing *listing) {
    model *self = user;
    STW_TRY(stw_listing_add_replica(listing, "", STW_INT64, &self->weight, 0, NULL));
    STW_TRY(stw_listing_add_portable(listing, "statistic", STW_INT64, &self->statistic, 0, NULL));
    STW_TRY(stw_listing_add(listing, "own", STW_INT64, &self->own, 0, NULL));
    if (!self->has_moments) return NULL;
    return stw_listing_add_shard(listing, "moments", STW_INT64, self->moments, 1,
                                 (int64_t[]){WHOLE + gap}, &self->offset, &self->length);
}

static stw_status *prepare(void *user, const stw_tensor_info *stored, size_t count) {
    (void)stored;
    model *self = user;
    self->has_moments = count == 4;
    return stw_bundle_read_into(stw_loop_stored(self->loop), "m", &self->weight_in_prepare,
                                sizeof(int64_t));
}

static stw_status *train(const stw_group *group) {
    int64_t rank = group->rank, offset = WHOLE * rank / group->size;
    model *self = &models[rank];
    *self = (model){group, .offset = offset, WHOLE * (rank + 1) / group->size - offset};
    stw_loop_options mine = options;
    mine.group = group;
    self->loop = stw_loop_create(&mine);
    track(self->loop, "m/", list, prepare, self);
    while (stw_loop_next(self->loop, NULL)) {
        self->has_moments = true;
        self->weight += 1 + rank * weight_apart;
        self->statistic += 10 + rank;
        self->own += 100 + rank * own_apart;
        for (int64_t i = 0; i < self->length; i++) self->moments[i] += offset + i;
    }
    return stw_loop_finish(self->loop);
}

static void set_up(void) {
    options = loop_options(0);
    options.progress_secs = 0;
    track = stw_loop_track_shared_collection;
    own_apart = weight_apart = gap = 0;
}

static stw_status *one_more_step(int ranks) {
    options.last_step++;
    return run_ranks(ranks, train);
}

TEST(replicas_and_shards_go_to_other_numbers_of_ranks) {
    set_up();
    const int sizes[] = {2, 3, 1, 2, 2};
    for (int64_t done = 1; done <= 5; done++) {
        assert_ok(one_more_step(sizes[done - 1]));
        for (const model *it = models; it < models + sizes[done - 1]; it++) {
            assert_true(it->weight == done && it->own == 100 * done);
            assert_true(it->weight_in_prepare == done - 1);
            assert_true(it->moments[it->length - 1] == done * (it->offset + it->length - 1));
        }
    }
    assert_true(saved_number(5, "m") == 5);
}

TEST(a_portable_entry_is_each_ranks_own_until_their_number_changes) {
    set_up();
    assert_ok(one_more_step(2));
    assert_ok(one_more_step(2));
    assert_true(models[0].statistic == 20 && models[1].statistic == 22);
    assert_true(saved_number(2, "m/statistic") == 20);
    assert_ok(one_more_step(3));
    assert_true(models[1].statistic == 31 && models[2].statistic == 32);
}

TEST(own_entries_that_differ_stay_with_their_ranks) {
    set_up();
    own_apart = 1;
    assert_ok(one_more_step(2));
    assert_ok(one_more_step(2));
    assert_true(models[0].own == 200 && models[1].own == 202);
    assert_error(one_more_step(3), STW_FAILED_PRECONDITION, "'m/own' cannot be a replica");
}

TEST(each_save_checks_the_replicas_and_the_shards) {
    set_up();
    weight_apart = 1;
    assert_error(one_more_step(2), STW_FAILED_PRECONDITION, "replicas differ: 'm'");
    weight_apart = 0, gap = 1;
    assert_error(one_more_step(2), STW_INVALID_ARGUMENT, "'m/moments' leave a gap");
    assert_error(one_more_step(1), STW_INVALID_ARGUMENT, "'m/moments' leave a gap");
}

TEST(a_plain_collection_takes_no_replica) {
    set_up();
    track = stw_loop_track_collection;
    assert_error(one_more_step(2), STW_FAILED_PRECONDITION, "stw_loop_track_shared_collection()");
}

RUN_TESTS(CASE(replicas_and_shards_go_to_other_numbers_of_ranks),
          CASE(a_portable_entry_is_each_ranks_own_until_their_number_changes),
          CASE(own_entries_that_differ_stay_with_their_ranks),
          CASE(each_save_checks_the_replicas_and_the_shards),
          CASE(a_plain_collection_takes_no_replica))
