#ifndef STW_HOOKS_TIMER_H
#define STW_HOOKS_TIMER_H

#include <steward/hook.h>

struct stw_timer {
    int64_t every_steps; /* one of the two is STW_DEFAULT */
    double every_secs;
    bool is_marked;
    int64_t marked_step;
    double marked_at;
};

/* `owner` is for the error, such as "the checkpoint hook". */
STW_MUST_USE stw_status *stw_timer_init(stw_timer *timer, int64_t every_steps, double every_secs,
                                        const char *owner);

bool stw_timer_is_marked_at(const stw_timer *timer, int64_t step);

#endif
