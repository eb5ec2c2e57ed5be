#include "conformance/suite.h"

static stw_status *train(scenario *self) {
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    APPLY_SCENARIO(options, self);
    options.warm_start = self->warm_start;

    self->w = 1;
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track(loop, "w", STW_FLOAT32, &self->w, 0, NULL);
    for (int64_t step; stw_loop_next(loop, &step);) {
        step_plan plan = plan_step(self, step);
        self->w = self->w / 2 + plan.input;
        stw_loop_fail(loop, stw_status_create(plan.failure, "planned"));
        stw_loop_loss(loop, plan.loss);
        if (plan.score != 0) stw_loop_scalar(loop, "score", plan.score);
    }
    return stw_loop_finish(loop);
}
