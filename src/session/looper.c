/* A looper: a coordinated thread that calls a function at a fixed interval. */
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/options.h"
#include "session/coordinator.h"

STW_DEFINE_INIT(stw_looper, STW_LOOPER_INIT)

typedef struct {
    stw_looper looper;
    double not_before;
    void (*release)(void *user);
} looper_thread;

/* Call k is due at start + k * interval. Returns the first such time in the future, so missed calls
 * are skipped. */
static double next_due(double start, double interval) {
    double now = stw_now();
    return interval > 0 ? start + (floor((now - start) / interval + 1e-9) + 1) * interval : now;
}

static stw_status *loop(void *user, stw_coordinator *coordinator) {
    const looper_thread *self = user;
    const stw_looper *looper = &self->looper;
    if (looper->start) STW_TRY(looper->start(looper->user, coordinator));
    double start = fmax(stw_now(), self->not_before);
    double due = start;
    while (!stw_coordinator_wait_for_stop(coordinator, due - stw_now())) {
        STW_TRY(looper->run(looper->user, coordinator));
        due = next_due(start, looper->interval_secs);
    }
    return looper->stop ? looper->stop(looper->user, coordinator) : NULL;
}

static void release_thread(void *user) {
    looper_thread *self = user;
    if (self->release) self->release(self->looper.user);
    free(self);
}

stw_status *stw_coordinator_loop_owning(stw_coordinator *coordinator, const stw_looper *looper,
                                        double delay_secs, void (*release)(void *user)) {
    looper_thread *self = malloc(sizeof *self);
    if (!self) {
        if (release) release(looper->user);
        return stw_out_of_memory();
    }
    *self = (looper_thread){*looper, stw_now() + delay_secs, release};
    return stw_coordinator_start_owning(coordinator, looper->name, loop, self, release_thread);
}

stw_status *stw_coordinator_loop(stw_coordinator *coordinator, const stw_looper *looper) {
    stw_looper whole = STW_LOOPER_INIT;
    STW_TRY(STW_READ_OPTIONS(&whole, looper));
    if (!whole.run || !(whole.interval_secs >= 0))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "a looper needs a `run` function, and an interval of 0 or more");
    return stw_coordinator_loop_owning(coordinator, &whole, 0, NULL);
}
