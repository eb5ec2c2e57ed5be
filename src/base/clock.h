/* All of Steward's time and waiting. Times are in seconds. */
#ifndef STW_BASE_CLOCK_H
#define STW_BASE_CLOCK_H

#include <pthread.h>
#include <stdbool.h>

#include "base/export.h"

typedef struct stw_clock {
    double (*now)(void); /* monotonic */
    double (*wall_time)(void);
    void (*sleep)(double seconds);
    /* Waits on `condition` until `deadline` on the monotonic clock. It may wake early. */
    void (*wait)(pthread_cond_t *condition, pthread_mutex_t *mutex, double deadline);
} stw_clock;

extern const stw_clock stw_system_clock;

/* Replaces the process's clock, for tests. `table` must outlive every use. */
void stw_clock_replace(const stw_clock *table);

STW_SHARED double stw_now(void);
STW_SHARED double stw_wall_time(void);
STW_SHARED void stw_sleep(double seconds);

/* Returns false, without waiting, once the deadline has passed:
 *     while (!done && stw_wait_until(&changed, &mutex, deadline)) {} */
STW_SHARED bool stw_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, double deadline);

#endif
