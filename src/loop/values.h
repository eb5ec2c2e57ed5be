/* The path of a reported value through a loop. */
#ifndef STW_LOOP_VALUES_H
#define STW_LOOP_VALUES_H

#include <steward/loop.h>

/* Checks, logs, ranks and counts a value that the program or a hook has reported. */
STW_MUST_USE stw_status *stw_loop_take_value(void *user, const char *tag, double value,
                                             int64_t step);

/* Passes a value to the hooks and to stw_loop_take_value(). It belongs to the current step, or
 * after the loop to the last one. */
STW_MUST_USE stw_status *stw_loop_report(stw_loop *loop, const char *tag, double value);

#endif
