/* Timers that fall due every so many steps or seconds, beyond <steward/hook.h>. */
#ifndef STW_BASE_TIMER_H
#define STW_BASE_TIMER_H

#include <steward/hook.h>

struct stw_timer {
    int64_t every_steps; /* one of the two is STW_DEFAULT */
    double every_secs;
    bool is_marked;
    int64_t marked_step;
    double marked_at;
};

/* `owner` names the timer's user in an error, as in "the checkpoint hook". */
STW_MUST_USE stw_status *stw_timer_init(stw_timer *timer, int64_t every_steps, double every_secs,
                                        const char *owner);

/* Checks a pair of options `NAME_steps` and `NAME_secs`: at most one may be set, and 0 means
 * off. */
STW_MUST_USE stw_status *stw_check_interval(int64_t steps, double secs, const char *name);

bool stw_timer_is_marked_at(const stw_timer *timer, int64_t step);

/* When something falls due: at the end of the step that reaches `step`, or of the first step that
 * ends at `time` or later. */
typedef struct stw_due {
    int64_t step;
    double time;
} stw_due;

#define STW_DUE_NOW ((stw_due){INT64_MIN, 0})
#define STW_DUE_NEVER ((stw_due){INT64_MAX, STW_FOREVER})

static inline stw_due stw_due_sooner(stw_due a, stw_due b) {
    return (stw_due){a.step < b.step ? a.step : b.step, a.time < b.time ? a.time : b.time};
}

stw_due stw_timer_next_due(const stw_timer *timer);

#endif
