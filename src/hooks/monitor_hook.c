/* The monitor hook: runs the callbacks of <steward/monitor.h> as one hook. */
#include <steward/monitor.h>

#include <inttypes.h>
#include <stdlib.h>

#include "hooks/stock.h"

enum { NO_EPOCH = -1 };

typedef struct {
    stw_monitor calls;
    int64_t last_active_step;
    bool is_active;       /* in the current step */
    int64_t skipped_step; /* the latest step, if it skipped this monitor; otherwise 0 */
} monitor;

typedef struct {
    STW_ARRAY(monitor) monitors;
    int64_t max_steps;
    bool is_in_use;
    bool has_begun;
    int64_t step; /* the current one */
    int64_t epoch;
} monitor_hook;

STW_DEFINE_INIT(stw_monitor, STW_MONITOR_INIT)

/* Calls `callback` of each monitor `it` for which `condition` holds. */
#define EACH_MONITOR(self, condition, callback, ...)                                               \
    for (size_t i = 0; i < (self)->monitors.count; i++) {                                          \
        const monitor *it = &(self)->monitors.items[i];                                            \
        if (it->calls.callback && (condition))                                                     \
            STW_TRY(it->calls.callback(it->calls.user, __VA_ARGS__));                              \
    }

static stw_status *begin(void *user, stw_context *context) {
    monitor_hook *self = user;
    STW_TRY(stw_engine_require_step(context->engine, "monitors"));
    if (self->is_in_use)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "begin called twice: monitors serve one session at a time");
    self->is_in_use = true;
    return NULL;
}

static stw_status *after_create_session(void *user, stw_context *context) {
    monitor_hook *self = user;
    for (size_t i = 0; i < self->monitors.count; i++) {
        monitor *it = &self->monitors.items[i];
        if (!self->has_begun || it->last_active_step > context->life->step)
            it->last_active_step = 0;
        it->skipped_step = 0;
    }
    if (self->has_begun) return NULL;
    self->has_begun = true;
    EACH_MONITOR(self, true, begin, self->max_steps, context->life->step)
    return NULL;
}

static void decide_activity(monitor *it, int64_t step, int64_t max_steps) {
    it->is_active = it->calls.every_n <= 1 || step <= it->calls.first_n || step == max_steps ||
                    step - it->last_active_step >= it->calls.every_n;
    if (it->is_active) it->last_active_step = step;
}

static stw_status *before_run(void *user, stw_context *context, stw_run *request) {
    monitor_hook *self = user;
    self->step = context->life->step + 1;
    if (self->step < 0 || (self->max_steps >= 0 && self->step > self->max_steps))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "step %" PRId64 " is outside the monitors' range, 0 to max_steps",
                                 self->step);
    for (size_t i = 0; i < self->monitors.count; i++)
        decide_activity(&self->monitors.items[i], self->step, self->max_steps);
    EACH_MONITOR(self, it->is_active, step_begin, self->step, request)

    for (size_t i = 0; i < request->call.count; i++)
        if (request->call.bindings[i].role < STW_ROLE_TARGET)
            return stw_status_format(STW_INVALID_ARGUMENT,
                                     "step_begin should return a list of tensors to fetch, but it "
                                     "sets '%s': a hook can do that",
                                     request->names[i]);
    return NULL;
}

static stw_status *after_run(void *user, stw_context *context, const stw_run *request) {
    const monitor_hook *self = user;
    for (size_t i = 0; i < self->monitors.count; i++) {
        monitor *it = &self->monitors.items[i];
        it->skipped_step = it->is_active ? 0 : self->step;
        bool stop = false;
        if (it->is_active && it->calls.step_end)
            STW_TRY(it->calls.step_end(it->calls.user, self->step, request, &stop));
        if (stop) stw_context_request_stop(context);
    }
    EACH_MONITOR(self, it->is_active, post_step, self->step, stw_context_session(context))
    return NULL;
}

static stw_status *end(void *user, stw_context *context) {
    const monitor_hook *self = user;
    stw_session *session = stw_context_session(context);
    EACH_MONITOR(self, it->skipped_step > 0, post_step, it->skipped_step, session)
    EACH_MONITOR(self, true, end, session)
    return NULL;
}

static stw_status *after_close(void *user, stw_context *context) {
    (void)context;
    monitor_hook *self = user;
    self->is_in_use = self->has_begun = false;
    self->epoch = NO_EPOCH;
    return NULL;
}

static void destroy(void *user) {
    free(((monitor_hook *)user)->monitors.items);
    free(user);
}

static stw_status *set_up(monitor_hook *self, const stw_monitor *const *monitors, size_t count) {
    STW_TRY(STW_RESERVE(&self->monitors, count));
    for (; self->monitors.count < count; self->monitors.count++) {
        stw_monitor *calls = &self->monitors.items[self->monitors.count].calls;
        *calls = (stw_monitor)STW_MONITOR_INIT;
        STW_TRY(STW_READ_OPTIONS(calls, monitors[self->monitors.count]));
    }
    return NULL;
}

stw_status *stw_monitor_hook(const stw_monitor *const *monitors, size_t count, int64_t max_steps,
                             stw_hook **out) {
    static const stw_hook_vtable vtable = {
        .struct_size = sizeof vtable,
        .begin = begin,
        .after_create_session = after_create_session,
        .before_run = before_run,
        .after_run = after_run,
        .end = end,
        .after_close = after_close,
        .destroy = destroy,
    };
    monitor_hook *self = malloc(sizeof *self);
    if (self) *self = (monitor_hook){.max_steps = max_steps, .epoch = NO_EPOCH};
    return stw_stock_hook(&vtable, self, self ? set_up(self, monitors, count) : NULL, out);
}

/* ---- Epochs ---- */

static stw_status *change_epoch(stw_hook *hook, int64_t epoch, int64_t from, int64_t to) {
    if (hook->vtable.begin != begin)
        return stw_status_format(STW_INVALID_ARGUMENT, "that hook is not from stw_monitor_hook()");
    monitor_hook *self = hook->user;
    if (epoch < 0 || self->epoch != from)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "epoch %" PRId64 " is out of turn: epochs count from 0, and each "
                                 "end matches the begin before it",
                                 epoch);
    self->epoch = to;
    return NULL;
}

stw_status *stw_monitor_hook_epoch_begin(stw_hook *hook, int64_t epoch) {
    STW_TRY(change_epoch(hook, epoch, NO_EPOCH, epoch));
    EACH_MONITOR((const monitor_hook *)hook->user, true, epoch_begin, epoch)
    return NULL;
}

stw_status *stw_monitor_hook_epoch_end(stw_hook *hook, int64_t epoch) {
    STW_TRY(change_epoch(hook, epoch, epoch, NO_EPOCH));
    EACH_MONITOR((const monitor_hook *)hook->user, true, epoch_end, epoch)
    return NULL;
}
