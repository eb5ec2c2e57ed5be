/* Monitors are hooks in an older style, with numbered steps. One adapter hook runs any number of
 * them, on the thread that drives the session. */
#ifndef STEWARD_MONITOR_H
#define STEWARD_MONITOR_H

#include <steward/hook.h>

STW_BEGIN_DECLS

/* Every callback is optional. A step's number is the global step before it, plus one. */
typedef struct stw_monitor {
    size_t struct_size;

    /* Once the first session is ready. `max_steps` is what the adapter was given. */
    stw_status *(*begin)(void *user, int64_t max_steps, int64_t initial_step);
    /* May add fetches, and only fetches, to `request`, which all monitors share. */
    stw_status *(*step_begin)(void *user, int64_t step, stw_run *request);
    /* Sees what every monitor asked for. Set `out_stop` to end training. */
    stw_status *(*step_end)(void *user, int64_t step, const stw_run *results, bool *out_stop);
    /* After every monitor's `step_end`, with the raw session. */
    stw_status *(*post_step)(void *user, int64_t step, stw_session *session);
    stw_status *(*end)(void *user, stw_session *session);
    stw_status *(*epoch_begin)(void *user, int64_t epoch);
    stw_status *(*epoch_end)(void *user, int64_t epoch);
    void *user;

    /* The three step callbacks come for the first `first_n` steps, and then every `every_n`. The
     * last step always gets its `post_step`, before `end`. */
    int64_t every_n;
    int64_t first_n;
} stw_monitor;

#define STW_MONITOR_INIT STW_INIT(stw_monitor, .every_n = 1, .first_n = 1)

/* Fills the caller's `monitor`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_monitor_init(stw_monitor *monitor, size_t size);

/* Makes the adapter, which the caller owns. It copies the monitors, and borrows their `user`
 * pointers for its life. A step past `max_steps` is an error, and the step callbacks always run for
 * step `max_steps` itself; pass STW_DEFAULT for no limit. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_monitor_hook(const stw_monitor *const *monitors, size_t count,
                                                  int64_t max_steps, stw_hook **out);

/* These tell an adapter's monitors that an epoch begins or ends, which only the program knows. Call
 * them on the thread that drives the session, in matching pairs. */
STW_API STW_MUST_USE stw_status *stw_monitor_hook_epoch_begin(stw_hook *hook, int64_t epoch);
STW_API STW_MUST_USE stw_status *stw_monitor_hook_epoch_end(stw_hook *hook, int64_t epoch);

STW_END_DECLS

#endif
