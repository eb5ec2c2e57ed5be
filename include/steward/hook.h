/* A hook adds behaviour around a monitored session's runs. <steward/hooks.h> has the stock ones.
 *
 * The program owns its hooks, and a session borrows them until it is closed. A hook may then be
 * used in another session. Every callback runs on the thread that drives the session, in the order
 * of the list of hooks; an error skips the rest. */
#ifndef STEWARD_HOOK_H
#define STEWARD_HOOK_H

#include <steward/coordinator.h>
#include <steward/event_writer.h>
#include <steward/session.h>

STW_BEGIN_DECLS

typedef struct stw_hook stw_hook;

/* A hook's view of the session. It is lent for the length of a callback, and only the callback's
 * thread may use it. */
typedef struct stw_context stw_context;

/* Every callback is optional. */
typedef struct stw_hook_vtable {
    size_t struct_size;

    /* Once, before there is a session. The graph may still be changed. */
    stw_status *(*begin)(void *user, stw_context *context);
    /* When the model is ready, and again after each recovery. */
    stw_status *(*after_create_session)(void *user, stw_context *context);

    /* May add feeds, fetches, targets and options to the empty `request`, which is merged into the
     * program's run. */
    stw_status *(*before_run)(void *user, stw_context *context, stw_run *request);
    /* `request` now holds this hook's results. */
    stw_status *(*after_run)(void *user, stw_context *context, const stw_run *request);
    /* When a whole step has succeeded: a run, or a step function with all of its runs. */
    stw_status *(*after_step)(void *user, stw_context *context);
    /* When the program or a hook reports a value, which belongs to `step`. */
    stw_status *(*on_report)(void *user, stw_context *context, const char *name, double value,
                             int64_t step);

    /* Whenever the state is consistent and every hook has run, which is when checkpoints are taken:
     * after a session is created, after a step, and before the close. It must change no state. */
    stw_status *(*at_rest)(void *user, stw_context *context);

    /* At a clean stop, with the session still open. */
    stw_status *(*end)(void *user, stw_context *context);
    /* Last, however the session ended, if this hook's `begin` succeeded. */
    stw_status *(*after_close)(void *user, stw_context *context);

    /* Called by stw_hook_destroy(). */
    void (*destroy)(void *user);
} stw_hook_vtable;

#define STW_HOOK_VTABLE_INIT STW_INIT_EMPTY(stw_hook_vtable)

/* Fills the caller's `vtable`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_hook_vtable_init(stw_hook_vtable *vtable, size_t size);

/* Makes a hook that the caller owns. It copies `vtable`. If `destroy` is set, it takes `user`, even
 * on failure. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_hook_create(const stw_hook_vtable *vtable, void *user,
                                                 stw_hook **out);

/* Takes and frees a hook that no open session uses. */
STW_API void stw_hook_destroy(stw_hook *hook);

/* ---- For callbacks. What these return is lent for as long as the context. ---- */

/* The engine that the session runs. */
STW_API stw_engine *stw_context_engine(const stw_context *context);

/* The raw session, whose runs call no hooks, and the coordinator of its threads. Threads started on
 * that coordinator may go on using both. NULL in `begin` and `after_close`. */
STW_API stw_session *stw_context_session(const stw_context *context);
STW_API stw_coordinator *stw_context_coordinator(const stw_context *context);

/* Returns the global step after the latest run; -1 if the model has none. */
STW_API int64_t stw_context_step(const stw_context *context);

/* The program's own run, in `before_run` and `after_run`; otherwise NULL. */
STW_API const stw_run *stw_context_run(const stw_context *context);

/* In `after_run`, the options that the run was executed with. The metadata is in the program's
 * run. */
STW_API const stw_run_options *stw_context_run_options(const stw_context *context);

/* Finishes the run once the current step is complete. A later launch that saves in the same
 * directory takes no step, unless it has a higher last step. To pause a run, call stw_preempt(). */
STW_API void stw_context_request_stop(stw_context *context);

/* Returns whether a stop was requested or the session is closing. */
STW_API bool stw_context_is_stopping(const stw_context *context);

/* Reports a value at the current step, by calling every hook's `on_report`. */
STW_API STW_MUST_USE stw_status *stw_context_report(stw_context *context, const char *name,
                                                    double value);

/* Lends the session's one writer for `directory` until the session is closed. Ask in `begin` or
 * `after_create_session`. The session logs the graph and each restart to it, and syncs it with
 * every checkpoint. */
STW_API STW_MUST_USE stw_status *
stw_context_event_writer(stw_context *context, const char *directory, stw_event_writer **out);

/* ---- A timer, for hooks that act every so often. One thread at a time uses it. ---- */

typedef struct stw_timer stw_timer;

/* Makes a timer that the caller owns. Set one interval, and pass STW_DEFAULT for the other. */
STW_API STW_MUST_USE stw_status *stw_timer_create(int64_t every_steps, double every_secs,
                                                  stw_timer **out);

/* Takes and frees the timer. */
STW_API void stw_timer_destroy(stw_timer *timer);

/* Returns true before the first stw_timer_mark(), and then once the interval since the last mark
 * has passed, but never at the step of that mark. */
STW_API bool stw_timer_is_due(const stw_timer *timer, int64_t step);

/* Starts the next interval. Unless this is the first mark, returns true and gives the length of the
 * interval that ended through the outputs, which may be NULL. */
STW_API bool stw_timer_mark(stw_timer *timer, int64_t step, int64_t *out_steps, double *out_secs);

/* Forgets the mark, as a hook should when a recovery may have taken the step back. */
STW_API void stw_timer_reset(stw_timer *timer);

STW_END_DECLS

#endif
