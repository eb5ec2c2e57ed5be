/* Fails each allocation of a launch in turn, those of the C library and of protobuf-c too. The
 * launch restores, takes steps, saves, and ranks its last checkpoint. */
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include <steward/steward.h>

#include "base/fs.h"
#include "support/test.h"
#include "support/test_clock.h"
#include "support/toy_engine.h"

/* ---- The allocator ---- */

static atomic_long until_failure; /* the allocation that takes it to 0 fails */
static atomic_bool has_failed;
static _Thread_local bool has_opened_file; /* a sanitizer allocates as it starts a thread */

#define UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

UNCHECKED static bool fails(void) {
    if (!has_opened_file || until_failure <= 0 || --until_failure != 0) return false;
    errno = ENOMEM;
    has_failed = true;
    return true;
}

/* NOLINTBEGIN: the names of glibc and of the sanitizers */
#define REPLACE(name, parameters, arguments)                                                       \
    STW_API void *__libc_##name parameters;                                                        \
    STW_API __attribute__((weak)) void *__interceptor_##name parameters;                           \
    STW_API UNCHECKED void *name parameters {                                                      \
        if (fails()) return NULL;                                                                  \
        return __interceptor_##name ? __interceptor_##name arguments : __libc_##name arguments;    \
    }

REPLACE(malloc, (size_t size), (size))
REPLACE(calloc, (size_t count, size_t size), (count, size))
REPLACE(realloc, (void *memory, size_t size), (memory, size))
/* NOLINTEND */

/* ---- Programs, which give their weight ---- */

typedef stw_status *program(int64_t last_step, double *out_weight);

static stw_status *train_loop(int64_t last_step, double *weight) {
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.logdir = "run";
    options.last_step = last_step;
    options.save_steps = 1;
    options.keep = 2;
    options.best_metric = "score";
    options.patience = 9;
    *weight = toy_weight(0);
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track(loop, "w", STW_FLOAT64, weight, 0, NULL);
    for (int64_t step; stw_loop_next(loop, &step);) {
        *weight = *weight == toy_weight(step) ? toy_weight(step + 1) : -1;
        stw_loop_loss(loop, *weight);
    }
    stw_loop_scalar(loop, "score", -(double)last_step);
    return stw_loop_finish(loop);
}

/* The weight is in a lazy array, and needs a frozen one. */
static stw_status *train_changing_loop(int64_t last_step, double *weight) {
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.logdir = "run";
    options.last_step = last_step;
    options.save_steps = 1;
    options.best_metric = "score";
    double *lazy = NULL, base = 0, added = 0;
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track_pointer(loop, "w", STW_FLOAT64, (void **)&lazy, 0, NULL);
    stw_loop_track(loop, "base", STW_FLOAT64, &base, 0, NULL);
    if (last_step > 2) {
        stw_loop_track(loop, "added", STW_FLOAT64, &added, 0, NULL);
        stw_loop_optional(loop, "added", NULL, NULL);
    }
    stw_loop_hparams(loop, &(stw_hparam){"name", STW_HPARAM_STRING, .string = "toy"}, 1);
    stw_loop_fix_hparam(loop, "name");
    for (int64_t step; stw_loop_next(loop, &step);) {
        if (step == 0) lazy = malloc(sizeof *lazy), base = 1;
        assert_non_null(lazy);
        stw_loop_freeze(loop, "base");
        *lazy = step == 0 || *lazy == toy_weight(step) ? base * toy_weight(step + 1) : -1;
    }
    stw_loop_scalar(loop, "score", -(double)last_step);
    stw_status *status = stw_loop_finish(loop);
    if (!status) *weight = *lazy;
    free(lazy);
    return status;
}

static stw_engine *engine;

static stw_status *train_session(int64_t last_step, double *weight) {
    stw_training_options options = STW_TRAINING_OPTIONS_INIT;
    options.logdir = "run";
    options.last_step = last_step;
    options.save_steps = 1;
    options.keep = 2;
    options.best_metric = "score";
    stw_session *session;
    STW_TRY(stw_training_session_create(engine, &options, &session));
    stw_status *status = NULL;
    while (!status && !stw_session_should_stop(session))
        status = stw_session_run_op(session, "train");
    stw_tensor *value = NULL;
    if (!status) status = stw_session_fetch(stw_session_raw(session), "w", &value);
    if (!status) *weight = stw_tensor_number(value, 0);
    stw_tensor_destroy(value);
    if (!status) status = stw_session_report(session, "score", -(double)last_step);
    return stw_session_finish(session, status);
}

/* ---- The search ---- */

static int skip_sync(int fd) {
    (void)fd;
    return 0;
}

static int note_open(const char *path, int flags) {
    has_opened_file = true;
    return stw_system_fs.open(path, flags);
}

static void ignore_message(void *user, stw_log_level level, const char *message) {
    (void)user, (void)level, (void)message;
}

static void check_directory(void) {
    stw_checkpoint_list *list;
    assert_ok(stw_checkpoint_list_read("run", &list));
    const stw_checkpoint_info *latest = stw_checkpoint_list_latest(list);
    assert_int_equal(latest->step, 4);
    assert_int_equal(latest->end, STW_RUN_AT_LAST_STEP);
    assert_ptr_equal(stw_checkpoint_list_best(list), latest);
    stw_checkpoint_list_destroy(list);
}

/* Returns false once the launch needs fewer allocations than that. */
static bool survives_failure(program *train, long allocation) {
    double weight = 0;
    assert_ok(stw_fs_remove_tree("run"));
    assert_ok(train(2, &weight));

    has_failed = false;
    until_failure = allocation;
    stw_status *status = train(4, &weight);
    until_failure = 0;
    if (status && stw_status_code(status) != STW_RESOURCE_EXHAUSTED)
        fail_msg("allocation %ld: %s", allocation, stw_status_message(status));
    if (status) assert_ok(train(4, &weight));
    stw_status_free(status);

    if (file_exists("run/damaged-1")) fail_msg("allocation %ld was taken for damage", allocation);
    assert_true(weight == toy_weight(4));
    check_directory();
    return has_failed;
}

static void fail_each_allocation(program *train) {
    static stw_fs table;
    table = stw_system_fs;
    table.fsync = skip_sync;
    table.open = note_open;
    stw_fs_replace(&table);
    stw_log_set_handler(ignore_message, NULL);
    test_clock_start(); /* for the pause before a save is tried again */
    long allocation = 1;
    while (survives_failure(train, allocation)) allocation++;
    assert_true(allocation > 100);
    print_message("%ld allocations failed in turn\n", allocation - 1);
}

TEST(a_loop_without_memory_fails_and_loses_nothing) {
    fail_each_allocation(train_loop);
}

TEST(nor_does_a_loop_with_lazy_frozen_and_optional_state) {
    fail_each_allocation(train_changing_loop);
}

TEST(a_session_without_memory_fails_and_loses_nothing) {
    engine = toy_engine();
    fail_each_allocation(train_session);
    stw_engine_destroy(engine);
}

RUN_TESTS(CASE(a_loop_without_memory_fails_and_loses_nothing),
          CASE(nor_does_a_loop_with_lazy_frozen_and_optional_state),
          CASE(a_session_without_memory_fails_and_loses_nothing))
