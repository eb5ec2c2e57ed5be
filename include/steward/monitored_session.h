/* A session that prepares its model, calls hooks, runs queue threads and recovers from failures.
 * Drive it with <steward/session.h>. Most programs want <steward/training_session.h>, which is this
 * with the usual hooks. */
#ifndef STEWARD_MONITORED_SESSION_H
#define STEWARD_MONITORED_SESSION_H

#include <steward/hook.h>
#include <steward/safety.h>
#include <steward/session_manager.h>

STW_BEGIN_DECLS

typedef struct stw_monitored_options {
    size_t struct_size;

    /* A chief prepares the session through `manager`, and a worker waits for it, by default for
     * 1800 s. Either way the manager's scaffold is finalized first. With no checkpoint_dir or
     * checkpoint_path, a chief resumes from its checkpoint hook's directory; STW_NONE for
     * checkpoint_dir prevents that. */
    bool is_chief;
    const stw_session_manager *manager;
    /* Optional. Replaces the manager: gives a ready session, which Steward takes. */
    stw_status *(*create_session)(void *user, stw_engine *engine, stw_session **out);
    void *user;

    stw_hook *const *hooks;
    size_t hook_count;

    const stw_safety *safety;
    bool singular;             /* never recover: return every error as it is */
    uint32_t clean_stop_codes; /* errors, of a step or a thread, that end training cleanly */
    double stop_grace_secs;    /* how long a stop waits for a thread or a blocked step */
} stw_monitored_options;

#define STW_MONITORED_OPTIONS_INIT                                                                 \
    STW_INIT(stw_monitored_options, .is_chief = true, .stop_grace_secs = 120)

/* Fills the caller's `options`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_monitored_options_init(stw_monitored_options *options, size_t size);

/* Gives a ready session that the caller owns. The structs and the list of hooks are copied; what
 * else they point to is borrowed until the session is closed. It finishes setting the engine up, so
 * no other thread may be doing that. */
STW_API STW_MUST_USE stw_status *stw_monitored_session_create(stw_engine *engine,
                                                              const stw_monitored_options *options,
                                                              stw_session **out);

STW_END_DECLS

#endif
