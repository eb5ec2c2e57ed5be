/* A loss that is still on a device. That of step n is n, plus the rank. */
#include <math.h>
#include <stdatomic.h>

#include "base/fs.h"
#include "support/fake_device.h"
#include "support/loops.h"
#include "support/ranks.h"
#include "support/test.h"

static struct {
    int64_t last_step, save_steps;
    int64_t nan_step;     /* on the last rank, once */
    int64_t preempt_step; /* likewise */
    int max_rollbacks;
    int losses_per_step;
    bool leaves_by_break;
    const char *best_metric;
    _Atomic int64_t bad_step;
    atomic_int most_waits_in_a_step;
} plan;

static stw_status *note_rollback(void *user, stw_session *session, int64_t step, int attempt) {
    (void)user, (void)session, (void)attempt;
    plan.bad_step = step;
    return NULL;
}

static stw_loop *create(const stw_group *group) {
    stw_safety safety = STW_SAFETY_INIT;
    safety.max_rollbacks = plan.max_rollbacks;
    safety.on_rollback = plan.max_rollbacks ? note_rollback : NULL;
    stw_loop_options options = loop_options(plan.leaves_by_break ? STW_DEFAULT : plan.last_step);
    options.save_steps = plan.save_steps;
    options.keep = 0;
    options.safety = &safety;
    options.group = group;
    options.best_metric = plan.best_metric;
    return stw_loop_create(&options);
}

static stw_status *train(const stw_group *group) {
    fake_device device;
    fake_device_start(&device, group->rank ? COPIES_RUN_FIRST : PROGRAM_RUNS_FIRST);
    float loss = 0, weight = 0;
    stw_loop *loop = create(group);
    stw_loop_track(loop, "w", STW_FLOAT32, &weight, 0, NULL);
    bool owes_nan = group->rank == group->size - 1;
    for (int64_t step; stw_loop_next(loop, &step);) {
        weight++;
        bool is_nan = owes_nan && step + 1 == plan.nan_step;
        owes_nan &= !is_nan;
        int waits = device.host_waits;
        for (int i = 0; i < plan.losses_per_step; i++) {
            fake_device_set(&device, &loss, 1, is_nan && !i ? NAN : weight + (float)group->rank);
            stw_loop_loss_on_device(loop, STW_FLOAT32, &loss, &device.api);
        }
        if (device.host_waits > waits) plan.most_waits_in_a_step = device.host_waits - waits;
        fake_device_set(&device, &loss, 1, -1);
        if (is_nan && step + 1 == plan.preempt_step) stw_preempt();
        if (!plan.leaves_by_break || step + 1 < plan.last_step || group->rank > 0) continue;
        stw_loop_stop(loop);
        break;
    }
    stw_status *status = stw_loop_finish(loop);
    if (fake_device_stop(&device)) return status;
    return stw_status_first(stw_status_format(STW_INTERNAL, "something was left open"), status);
}

static void make_plan(int64_t last_step, int64_t save_steps) {
    assert_ok(stw_fs_remove_tree("run"));
    plan.last_step = last_step, plan.save_steps = save_steps;
    plan.nan_step = plan.preempt_step = -1;
    plan.bad_step = -1;
    plan.max_rollbacks = 0;
    plan.most_waits_in_a_step = 0;
    plan.losses_per_step = 1;
    plan.leaves_by_break = false;
    plan.best_metric = NULL;
}

static void assert_curve(int ranks) {
    stw_curves *curves;
    assert_ok(stw_curves_read("run", &curves));
    const stw_curve *curve = stw_curves_find(curves, "loss");
    assert_true(curve && (int64_t)curve->count == plan.last_step);
    for (size_t i = 0; i < curve->count; i++)
        assert_true(curve->points[i].step == (int64_t)i + 1 &&
                    curve->points[i].value == (double)i + 1 + (ranks - 1) / 2.0);
    stw_curves_destroy(curves);
}

TEST(each_loss_is_logged_at_its_own_step_and_is_not_awaited_there) {
    for (int way = 0; way < 12; way++) {
        int ranks = 1 + way % 2;
        make_plan(7, way < 4 ? 3 : way < 8 ? 1 : 0);
        plan.losses_per_step = 1 + way % 3;
        plan.leaves_by_break = way & 2;
        assert_ok(run_ranks(ranks, train));
        assert_curve(ranks);
        assert_int_equal(plan.most_waits_in_a_step, 0);
    }
}

TEST(no_state_after_a_late_nan_is_committed) {
    for (int way = 0; way < 4; way++)
        for (int nan_step = 1; nan_step <= 5; nan_step++) {
            make_plan(5, 2);
            plan.nan_step = nan_step;
            plan.leaves_by_break = way & 2;
            assert_error(run_ranks(1 + way % 2, train), STW_FAILED_PRECONDITION,
                         text("step %d: NaN loss", nan_step));
            for (int step = 0; step <= 5; step++)
                assert_int_equal(file_exists(text("run/model.ckpt-%d.index", step)),
                                 step < nan_step && step % 2 == 0);
        }
}

TEST(a_last_nan_is_found_without_saves_too) {
    for (int way = 0; way < 4; way++) {
        make_plan(3, 0);
        plan.nan_step = 3;
        plan.leaves_by_break = way & 2;
        assert_error(run_ranks(1 + way % 2, train), STW_FAILED_PRECONDITION, "step 3: NaN loss");
    }
}

TEST(a_rollback_names_the_step_of_the_nan) {
    for (int ranks = 1; ranks <= 2; ranks++)
        for (int nan_step = 1; nan_step <= 5; nan_step++) {
            make_plan(5, 2);
            plan.nan_step = nan_step;
            plan.max_rollbacks = 1;
            plan.losses_per_step = 2;
            assert_ok(run_ranks(ranks, train));
            assert_int_equal(plan.bad_step, nan_step - 1);
            assert_curve(ranks);
        }
}

TEST(a_preemption_just_after_a_nan_saves_nothing_and_is_no_failure) {
    make_plan(9, 2);
    plan.nan_step = plan.preempt_step = 3;
    plan.max_rollbacks = 1;
    assert_error(run_ranks(1, train), STW_PREEMPTED, "");
    assert_false(file_exists("run/model.ckpt-3.index"));
}

TEST(a_loss_that_ranks_checkpoints_or_that_finds_no_room_is_read_at_once) {
    make_plan(3, 100);
    plan.best_metric = "loss";
    assert_ok(run_ranks(1, train));
    assert_int_equal(plan.most_waits_in_a_step, 1);
    assert_curve(1);
    make_plan(3, 100);
    plan.losses_per_step = 600;
    assert_ok(run_ranks(1, train));
    assert_curve(1);
}

RUN_TESTS(CASE(each_loss_is_logged_at_its_own_step_and_is_not_awaited_there),
          CASE(no_state_after_a_late_nan_is_committed), CASE(a_last_nan_is_found_without_saves_too),
          CASE(a_rollback_names_the_step_of_the_nan),
          CASE(a_preemption_just_after_a_nan_saves_nothing_and_is_no_failure),
          CASE(a_loss_that_ranks_checkpoints_or_that_finds_no_room_is_read_at_once))
