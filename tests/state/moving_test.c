/* State that moves, grows, comes and goes. */
#include <stdlib.h>

#include "support/loops.h"
#include "support/test.h"
#include "support/test_clock.h"

static stw_loop *create(int64_t last_step, int64_t save_steps) {
    stw_loop_options options = loop_options(last_step);
    options.save_steps = save_steps;
    return stw_loop_create(&options);
}

/* ---- Pointers ---- */

static double swap_buffers(stw_loop *loop) {
    double buffers[2] = {0}, *now = &buffers[0], *next = &buffers[1];
    stw_loop_track_pointer(loop, "w", STW_FLOAT64, (void **)&now, 0, NULL);
    while (stw_loop_next(loop, NULL)) {
        *next = *now + 1;
        double *old = now;
        now = next, next = old;
    }
    assert_ok(stw_loop_finish(loop));
    return *now;
}

TEST(swapped_buffers_resume_and_warm_start) {
    swap_buffers(create(3, 1));
    assert_true(swap_buffers(create(8, 1)) == 8);

    stw_warm_start warm_start = STW_WARM_START_INIT;
    warm_start.path = "run";
    stw_loop_options options = loop_options(1);
    options.logdir = "warm";
    options.warm_start = &warm_start;
    assert_true(swap_buffers(stw_loop_create(&options)) == 9);
}

/* Counts the steps from the third on. Gives -1 if there is no counter yet. */
static double count_lazily(stw_loop *loop, int64_t failing_step) {
    double *count = NULL;
    stw_loop_track_pointer(loop, "count", STW_FLOAT64, (void **)&count, 0, NULL);
    for (int64_t step; stw_loop_next(loop, &step);) {
        assert_true((count != NULL) == (step > 2));
        if (step == 2) count = calloc(1, sizeof *count);
        if (count) ++*count;
        if (step == failing_step) retry_step(loop), failing_step = -1;
    }
    assert_ok(stw_loop_finish(loop));
    double result = count ? *count : -1;
    free(count);
    return result;
}

TEST(a_lazy_array_is_made_by_a_resume_only_if_it_was_there) {
    assert_true(count_lazily(create(1, 1), -1) == -1);
    assert_true(count_lazily(create(4, 1), -1) == 2);
    assert_true(count_lazily(create(7, 1), -1) == 5);
    assert_int_equal(logged("restored"), 2);
}

TEST(going_back_to_before_a_lazy_array_frees_it) {
    test_clock_start();
    assert_true(count_lazily(create(6, 100), 4) == 4);
    assert_int_equal(logged("restored"), 1);
}

TEST(a_lazy_array_of_another_shape_is_refused) {
    count_lazily(create(4, 1), -1);
    void *data = NULL;
    stw_loop *loop = create(5, 1);
    stw_loop_track_pointer(loop, "count", STW_FLOAT64, &data, 1, (int64_t[]){3});
    assert_false(stw_loop_next(loop, NULL));
    assert_error(stw_loop_finish(loop), STW_INVALID_ARGUMENT, "'count'");
    free(data);
}

/* ---- Resizable arrays ---- */

typedef struct {
    int32_t *items;
    size_t count;
    size_t capacity;
} vector;

static void push(vector *self, int32_t item) {
    if (self->count == self->capacity) {
        self->capacity = 2 * self->capacity + 1;
        self->items = realloc(self->items, self->capacity * sizeof item);
        assert_non_null(self->items);
    }
    self->items[self->count++] = item;
}

enum { PER_STEP = 10000, EMPTIED_AT = 5 }; /* which makes it a large buffer */

static void grow_and_empty(int64_t last_step) {
    vector all = {0};
    stw_loop_options options = loop_options(last_step);
    options.marks_updates = true;
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track_resizable(loop, "all", STW_INT32, (void **)&all.items, &all.count,
                             &all.capacity);
    for (int64_t step; stw_loop_next(loop, &step);) {
        assert_int_equal(all.count, step % EMPTIED_AT * PER_STEP);
        for (size_t i = 0; i < all.count; i++) assert_int_equal(all.items[i], i);
        for (int i = 0; i < PER_STEP; i++) push(&all, (int32_t)all.count); /* before the mark */
        if ((step + 1) % EMPTIED_AT == 0) all.count = 0;
        stw_loop_before_update(loop);
    }
    assert_ok(stw_loop_finish(loop));
    free(all.items);
}

TEST(a_resizable_array_resumes_at_each_length) {
    for (int64_t last_step = 0; last_step <= 7; last_step++) grow_and_empty(last_step);
    grow_and_empty(15);
    assert_int_equal(logged("restored"), 8);
}

TEST(a_resizable_array_that_the_checkpoint_lacks_is_refused) {
    swap_buffers(create(1, 1));
    vector all = {0};
    stw_loop *loop = create(2, 1);
    stw_loop_track_resizable(loop, "all", STW_INT32, (void **)&all.items, &all.count, NULL);
    assert_false(stw_loop_next(loop, NULL));
    assert_error(stw_loop_finish(loop), STW_NOT_FOUND, "lacks 'all'");
}

/* ---- Collections ---- */

enum { SLOTS = 4 };

typedef struct {
    double values[SLOTS];
    bool is_used[SLOTS];
} table;

static stw_status *list_slots(void *user, stw_listing *listing) {
    table *self = user;
    for (int i = 0; i < SLOTS; i++) {
        char name[] = {(char)('0' + i), '\0'};
        if (self->is_used[i])
            STW_TRY(stw_listing_add(listing, name, STW_FLOAT64, &self->values[i], 0, NULL));
    }
    return NULL;
}

static stw_status *prepare_slots(void *user, const stw_tensor_info *stored, size_t count) {
    table *self = user;
    *self = (table){0};
    for (size_t i = 0; i < count; i++) self->is_used[stored[i].name[0] - '0'] = true;
    return NULL;
}

static stw_status *fill_first_slot(void *user, const char *name) {
    assert_string_equal(name, "slots/");
    *(table *)user = (table){{-1}, {true}};
    return NULL;
}

/* Each step fills or empties a slot, so all are empty after four. */
static stw_status *toggle_slots(int64_t last_step, stw_prepare_fn *prepare, table *slots) {
    *slots = (table){0};
    stw_loop *loop = create(last_step, 1);
    stw_loop_track_collection(loop, "slots/", list_slots, prepare, slots);
    for (int64_t step; stw_loop_next(loop, &step);) {
        slots->is_used[step % 2] ^= true;
        slots->values[step % 2] = (double)step;
    }
    return stw_loop_finish(loop);
}

TEST(a_collection_resumes_with_the_entries_that_it_had) {
    table slots;
    for (int64_t last_step = 1; last_step <= 6; last_step++)
        assert_ok(toggle_slots(last_step, prepare_slots, &slots));
    assert_ok(toggle_slots(6, prepare_slots, &slots));
    assert_true(slots.is_used[0] && slots.values[0] == 4);
    assert_true(slots.is_used[1] && slots.values[1] == 5);
    assert_true(saved_number(3, "slots/1") == 1);
    assert_int_equal(logged("model.ckpt-4"), 1);
}

TEST(a_collection_that_makes_no_room_loses_nothing) {
    table slots;
    assert_ok(toggle_slots(2, prepare_slots, &slots));
    assert_error(toggle_slots(3, NULL, &slots), STW_FAILED_PRECONDITION, "'slots/0', 'slots/1'");
}

static bool is_filled_on_resume(void) {
    table slots = {0};
    stw_loop *loop = create(0, 1);
    stw_loop_track_collection(loop, "slots/", list_slots, prepare_slots, &slots);
    stw_loop_optional(loop, "slots/", fill_first_slot, &slots);
    stw_loop_drop(loop, "w");
    assert_false(stw_loop_next(loop, NULL));
    assert_ok(stw_loop_finish(loop));
    return slots.is_used[0];
}

TEST(an_optional_collection_starts_anew_if_it_is_missing) {
    swap_buffers(create(1, 1));
    assert_true(is_filled_on_resume());
}

TEST(an_optional_collection_that_was_empty_stays_so) {
    table slots;
    assert_ok(toggle_slots(4, prepare_slots, &slots));
    assert_false(is_filled_on_resume());
}

TEST(a_new_collection_with_entries_is_not_emptied) {
    swap_buffers(create(1, 1));
    table slots = {{1}, {true}};
    stw_loop *loop = create(2, 1);
    stw_loop_track_collection(loop, "slots/", list_slots, prepare_slots, &slots);
    stw_loop_drop(loop, "w");
    assert_false(stw_loop_next(loop, NULL));
    assert_error(stw_loop_finish(loop), STW_NOT_FOUND, "lacks 'slots/0'");
}

TEST(names_that_overlap_are_refused) {
    table slots = {0};
    stw_loop *loop = create(1, 1);
    stw_loop_track_collection(loop, "slots/", list_slots, NULL, &slots);
    stw_loop_track_collection(loop, "slots/more/", list_slots, NULL, &slots);
    assert_error(stw_loop_finish(loop), STW_ALREADY_EXISTS, "tracked twice");

    loop = create(1, 1);
    slots = (table){{1}, {true}};
    stw_loop_track_collection(loop, "slots/", list_slots, NULL, &slots);
    stw_loop_track_bytes(loop, "slots/0", &slots, sizeof slots);
    while (stw_loop_next(loop, NULL)) continue;
    assert_error(stw_loop_finish(loop), STW_INVALID_ARGUMENT, "already has a tensor 'slots/0'");

    loop = create(1, 1);
    stw_loop_track_bytes(loop, "slots/all", &slots, sizeof slots);
    stw_loop_track_collection(loop, "slots/", list_slots, NULL, &slots);
    assert_error(stw_loop_finish(loop), STW_ALREADY_EXISTS, "'slots/all' is tracked");
}

TEST(a_moving_array_that_becomes_null_is_an_error) {
    double weight = 0, *pointer = &weight;
    stw_loop *loop = create(2, 1);
    stw_loop_track_pointer(loop, "w", STW_FLOAT64, (void **)&pointer, 0, NULL);
    while (stw_loop_next(loop, NULL)) pointer = NULL;
    assert_error(stw_loop_finish(loop), STW_INVALID_ARGUMENT, "cannot list 'w'");
}

TEST(a_change_to_moving_state_before_the_evaluation_is_noticed) {
    double weight = 0, *pointer = &weight;
    stw_loop_options options = loop_options(2);
    options.best_metric = "score";
    options.evaluates_first = true;
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track_pointer(loop, "w", STW_FLOAT64, (void **)&pointer, 0, NULL);
    while (stw_loop_next(loop, NULL)) stw_loop_scalar(loop, "score", ++weight);
    assert_error(stw_loop_finish(loop), STW_FAILED_PRECONDITION, "had changed 'w'");
}

static stw_status *train_with_hook(stw_hook *hook) {
    double weight = 0, *pointer = &weight;
    stw_loop_options options = loop_options(2);
    options.hooks = &hook;
    options.hook_count = 1;
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track_pointer(loop, "w", STW_FLOAT64, (void **)&pointer, 0, NULL);
    while (stw_loop_next(loop, NULL)) weight++;
    stw_status *status = stw_loop_finish(loop);
    stw_hook_destroy(hook);
    return status;
}

TEST(a_hook_can_neither_fetch_nor_save_moving_state) {
    stw_hook *hook;
    stw_checkpoint_options saving = STW_CHECKPOINT_OPTIONS_INIT;
    saving.directory = "other";
    saving.every_steps = 1;
    assert_ok(stw_checkpoint_hook(&saving, &hook));
    assert_error(train_with_hook(hook), STW_FAILED_PRECONDITION, "needs a saver");

    stw_logging_options logging = STW_LOGGING_OPTIONS_INIT;
    logging.tensors = (const char *[]){"w"};
    logging.tensor_count = 1;
    logging.every_secs = 1;
    assert_ok(stw_logging_hook(&logging, &hook));
    assert_error(train_with_hook(hook), STW_UNIMPLEMENTED, "'w' may move");
}

RUN_TESTS(CASE(swapped_buffers_resume_and_warm_start),
          CASE(a_lazy_array_is_made_by_a_resume_only_if_it_was_there),
          CASE(going_back_to_before_a_lazy_array_frees_it),
          CASE(a_lazy_array_of_another_shape_is_refused),
          CASE(a_resizable_array_resumes_at_each_length),
          CASE(a_resizable_array_that_the_checkpoint_lacks_is_refused),
          CASE(a_collection_resumes_with_the_entries_that_it_had),
          CASE(a_collection_that_makes_no_room_loses_nothing),
          CASE(an_optional_collection_starts_anew_if_it_is_missing),
          CASE(an_optional_collection_that_was_empty_stays_so),
          CASE(a_new_collection_with_entries_is_not_emptied), CASE(names_that_overlap_are_refused),
          CASE(a_moving_array_that_becomes_null_is_an_error),
          CASE(a_change_to_moving_state_before_the_evaluation_is_noticed),
          CASE(a_hook_can_neither_fetch_nor_save_moving_state))
