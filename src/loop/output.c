#include "loop/output.h"

#include <string.h>

#include "base/options.h"

enum { RATE_STEPS = 100 };

stw_status *stw_loop_output_init(stw_loop_output *self, stw_lifecycle *life,
                                 const stw_loop_options *options) {
    int64_t loss_steps = options->summary_steps;
    STW_TRY(stw_check_interval(loss_steps, STW_DEFAULT, "summary"));
    *self = (stw_loop_output){.life = life,
                              .loss_steps = loss_steps == STW_DEFAULT ? 1 : loss_steps,
                              .rate_timer = {RATE_STEPS, .every_secs = STW_DEFAULT},
                              .shows_progress = options->progress_secs != 0};
    if (self->shows_progress)
        STW_TRY(stw_progress_init(&self->progress, options->last_step, options->progress_secs));
    if (!stw_is_given(options->logdir)) return NULL;
    STW_TRY(stw_event_logs_open(&life->events, options->logdir, &self->writer));
    life->replay.writer = self->writer;
    return NULL;
}

void stw_loop_output_restart(stw_loop_output *self) {
    self->loss_step = self->life->step;
    stw_timer_reset(&self->rate_timer);
    stw_progress_restart(&self->progress, self->life->step, &self->life->losses);
}

/* The loss is written at multiples of the interval, so that a resumed run's curve has the same
 * points. */
static bool is_loss_due(stw_loop_output *self, int64_t step) {
    int64_t before = self->loss_step;
    self->loss_step = step;
    return self->loss_steps > 0 && step / self->loss_steps != before / self->loss_steps;
}

stw_status *stw_loop_output_value(stw_loop_output *self, const char *tag, double value,
                                  int64_t step) {
    if (!self->writer) return NULL;
    if (strcmp(tag, "loss") == 0) {
        if (self->life->replay.is_on) stw_replay_take(&self->life->replay, step, value);
        if (!is_loss_due(self, step)) return NULL;
    }
    return stw_event_writer_scalar(self->writer, tag, value, step);
}

stw_status *stw_loop_output_rate(stw_loop_output *self) {
    int64_t step = self->life->step, steps;
    double secs;
    if (!self->writer || !stw_timer_is_due(&self->rate_timer, step)) return NULL;
    if (!stw_timer_mark(&self->rate_timer, step, &steps, &secs)) return NULL;
    return stw_event_writer_scalar(self->writer, "global_step/sec",
                                   secs > 0 ? (double)steps / secs : 0, step);
}

void stw_loop_output_progress(stw_loop_output *self) {
    const stw_lifecycle *life = self->life;
    if (self->shows_progress)
        stw_progress_show_if_due(&self->progress, life->step, &life->losses,
                                 stw_lifecycle_is_stopping(life));
}

stw_due stw_loop_output_next_due(const stw_loop_output *self) {
    stw_due due = self->shows_progress ? stw_progress_next_due(&self->progress) : STW_DUE_NEVER;
    if (!self->writer) return due;
    due = stw_due_sooner(due, stw_timer_next_due(&self->rate_timer));
    if (self->life->replay.is_on)
        due = stw_due_sooner(due, stw_replay_next_due(&self->life->replay));
    int64_t every = self->loss_steps;
    if (every == 0) return due;
    return stw_due_sooner(due, (stw_due){(self->loss_step / every + 1) * every, STW_FOREVER});
}
