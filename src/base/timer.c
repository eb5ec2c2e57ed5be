#include "base/timer.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/status.h"

stw_status *stw_timer_init(stw_timer *timer, int64_t every_steps, double every_secs,
                           const char *owner) {
    *timer = (stw_timer){.every_steps = every_steps, .every_secs = every_secs};
    if (every_steps > 0 && every_secs == STW_DEFAULT) return NULL;
    if (every_secs > 0 && every_steps == STW_DEFAULT) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "%s needs exactly one interval above 0, in steps or in seconds; leave "
                             "the other at STW_DEFAULT",
                             owner);
}

stw_status *stw_check_interval(int64_t steps, double secs, const char *name) {
    if ((steps == STW_DEFAULT && (secs >= 0 || secs == STW_DEFAULT)) ||
        (secs == STW_DEFAULT && steps >= 0))
        return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "set at most one of %s_steps and %s_secs, to 0 or more", name, name);
}

stw_status *stw_timer_create(int64_t every_steps, double every_secs, stw_timer **out) {
    *out = NULL;
    stw_timer timer;
    STW_TRY(stw_timer_init(&timer, every_steps, every_secs, "a timer"));
    *out = malloc(sizeof **out);
    if (!*out) return stw_out_of_memory();
    **out = timer;
    return NULL;
}

void stw_timer_destroy(stw_timer *timer) {
    free(timer);
}

bool stw_timer_is_marked_at(const stw_timer *timer, int64_t step) {
    return timer->is_marked && timer->marked_step == step;
}

bool stw_timer_is_due(const stw_timer *timer, int64_t step) {
    if (!timer->is_marked) return true;
    if (step == timer->marked_step) return false;
    if (timer->every_steps > 0) return step - timer->marked_step >= timer->every_steps;
    return stw_now() >= timer->marked_at + timer->every_secs;
}

stw_due stw_timer_next_due(const stw_timer *timer) {
    if (!timer->is_marked) return STW_DUE_NOW;
    stw_due due = STW_DUE_NEVER;
    if (timer->every_secs > 0) due.time = timer->marked_at + timer->every_secs;
    if (timer->every_steps > 0 && timer->marked_step < INT64_MAX - timer->every_steps)
        due.step = timer->marked_step + timer->every_steps;
    return due;
}

bool stw_timer_mark(stw_timer *timer, int64_t step, int64_t *out_steps, double *out_secs) {
    double now = stw_now();
    bool was_marked = timer->is_marked;
    if (out_steps) *out_steps = was_marked ? step - timer->marked_step : 0;
    if (out_secs) *out_secs = was_marked ? now - timer->marked_at : 0;
    timer->is_marked = true;
    timer->marked_step = step;
    timer->marked_at = now;
    return was_marked;
}

void stw_timer_reset(stw_timer *timer) {
    timer->is_marked = false;
}
