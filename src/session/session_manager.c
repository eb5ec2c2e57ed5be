#include "session/session_manager.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <steward/log.h>

#include "base/clock.h"
#include "base/options.h"
#include "checkpoint/warm_start.h"
#include "lifecycle/preemption.h"
#include "session/engine.h"
#include "session/restore.h"
#include "session/session.h"
#include "state/restore.h"

STW_DEFINE_INIT(stw_session_manager, STW_SESSION_MANAGER_INIT)

stw_status *stw_manager_copy_set_directory(stw_manager_copy *copy, const char *directory) {
    STW_TRY(stw_path_check_given(directory));
    copy->manager.checkpoint_dir = copy->checkpoint_dir.text;
    return stw_path_absolute(directory, &copy->checkpoint_dir);
}

static stw_status *check(const stw_manager_copy *copy) {
    const stw_session_manager *manager = &copy->manager;
    if (stw_is_given(manager->checkpoint_dir) && stw_is_given(manager->checkpoint_path))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "Can not provide both checkpoint_dir and checkpoint_path");
    if (stw_is_given(copy->scaffold.ready_for_local_init_op) && !copy->scaffold.local_init_op)
        return stw_status_format(STW_INVALID_ARGUMENT, "with a ready_for_local_init_op you must "
                                                       "also pass a local_init_op");
    if (manager->recovery_wait_secs > 0) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT, "recovery_wait_secs must be more than 0");
}

stw_status *stw_manager_copy_init(stw_manager_copy *copy, const stw_session_manager *manager) {
    *copy = (stw_manager_copy){STW_SESSION_MANAGER_INIT,
                               STW_SCAFFOLD_INIT,
                               STW_SESSION_CONFIG_INIT,
                               STW_WARM_START_INIT,
                               {{0}}};
    STW_TRY(STW_READ_OPTIONS(&copy->manager, manager));
    STW_TRY(STW_READ_OPTIONS(&copy->scaffold, copy->manager.scaffold));
    STW_TRY(STW_READ_OPTIONS(&copy->config, copy->manager.config));
    STW_TRY(STW_READ_OPTIONS(&copy->warm_start, copy->scaffold.warm_start));
    copy->manager.scaffold = &copy->scaffold;
    copy->manager.config = &copy->config;
    if (copy->scaffold.warm_start) copy->scaffold.warm_start = &copy->warm_start;
    if (!stw_is_given(copy->manager.checkpoint_dir)) return NULL;
    return stw_manager_copy_set_directory(copy, copy->manager.checkpoint_dir);
}

/* ---- Readiness. `out_reason` says what is missing, from malloc(); NULL means ready. ---- */

static stw_status *name_uninitialised(const stw_tensor *missing, char **out_reason) {
    if (stw_tensor_dtype(missing) != STW_STRING || stw_tensor_count(missing) == 0) return NULL;
    const stw_bytes *strings = stw_tensor_data(missing);
    *out_reason = stw_format("Variables not initialized:");
    for (size_t i = 0; *out_reason && i < stw_tensor_count(missing); i++) {
        char *longer = stw_format("%s%s %.*s", *out_reason, i > 0 ? "," : "", (int)strings[i].size,
                                  strings[i].data);
        free(*out_reason);
        *out_reason = longer;
    }
    return *out_reason ? NULL : stw_out_of_memory();
}

static stw_status *check_ready(stw_session *session, const char *op, char **out_reason) {
    if (!stw_is_given(op)) return NULL;
    const stw_endpoint *output;
    stw_status_free(stw_engine_resolve(session->engine, op, STW_ROLE_FETCH, &output));
    stw_tensor *missing = NULL;
    stw_status *status =
        output ? stw_session_fetch(session, op, &missing) : stw_session_run_op(session, op);
    if (missing) status = name_uninitialised(missing, out_reason);
    stw_tensor_destroy(missing);

    if (stw_status_code(status) != STW_FAILED_PRECONDITION ||
        !strstr(stw_status_message(status), "uninitialized"))
        return status;
    stw_status *copied = stw_copy_text(stw_status_message(status), out_reason);
    stw_status_free(status);
    return copied;
}

static stw_status *run_with_feeds(stw_session *session, const char *op, const stw_run *feeds) {
    if (feeds && feeds->error) return stw_status_clone(feeds->error);
    stw_run *run = stw_run_create();
    for (size_t i = 0; feeds && i < feeds->call.count; i++)
        if (feeds->call.bindings[i].role == STW_ROLE_FEED)
            stw_run_feed(run, feeds->names[i], feeds->call.bindings[i].input);
    if (feeds) stw_run_set_options(run, feeds->call.options);
    stw_run_target(run, op);
    stw_status *status = stw_session_run(session, run);
    stw_run_destroy(run);
    return status;
}

static stw_status *initialise_locals(const stw_scaffold *scaffold, stw_session *session,
                                     char **out_reason) {
    if (!stw_is_given(scaffold->local_init_op)) return NULL;
    STW_TRY(check_ready(session, scaffold->ready_for_local_init_op, out_reason));
    if (*out_reason) return NULL;
    return run_with_feeds(session, scaffold->local_init_op, scaffold->local_init_feeds);
}

static stw_status *become_ready(const stw_scaffold *scaffold, stw_session *session,
                                char **out_reason) {
    STW_TRY(initialise_locals(scaffold, session, out_reason));
    return *out_reason ? NULL : check_ready(session, scaffold->ready_op, out_reason);
}

/* ---- Waiting ---- */

typedef struct {
    double deadline;
    double pause;
    double longest_pause;
} poller;

static poller start_polling(const stw_session_manager *manager, double default_limit) {
    double limit = manager->max_wait_secs < 0 ? default_limit : manager->max_wait_secs;
    return (poller){stw_now() + limit, 0.1, manager->recovery_wait_secs};
}

/* The pauses start short and double, since the wait is often over soon. The last poll is at the
 * deadline. */
static stw_status *pause_polling(poller *poll, bool *out_has_time) {
    double left = poll->deadline - stw_now();
    *out_has_time = left > 0;
    poll->pause = fmin(poll->pause, poll->longest_pause);
    STW_TRY(stw_sleep_unless_preempted(fmin(poll->pause, left)));
    poll->pause *= 2;
    return NULL;
}

/* ---- Restoring and initialising ---- */

static stw_status *restore(const stw_session_manager *manager, stw_session *session,
                           bool *out_restored) {
    stw_saver *saver = manager->scaffold->no_saver ? NULL : manager->scaffold->saver;
    *out_restored = saver && stw_is_given(manager->checkpoint_path);
    if (*out_restored) return stw_resume_from_prefix(saver, session, manager->checkpoint_path);
    if (!saver || !stw_is_given(manager->checkpoint_dir)) return NULL;

    poller poll = start_polling(manager, 7200);
    for (bool has_time = true; has_time;) {
        STW_TRY(stw_resume_from_directory(saver, session, manager->checkpoint_dir, out_restored));
        if (*out_restored || !manager->wait_for_checkpoint) break;
        STW_TRY(pause_polling(&poll, &has_time));
    }
    return NULL;
}

static stw_status *initialise(const stw_scaffold *scaffold, stw_session *session) {
    /* A finalized scaffold has no init op only if the model has nothing to initialise. */
    if (!stw_is_given(scaffold->init_op) && !scaffold->init_fn && !scaffold->warm_start &&
        !stw_is_given(scaffold->local_init_op) && stw_engine_variable(session->engine, 0))
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "the model was not restored, and no init_op or init_fn or "
                                 "local_init_op was given");
    stw_state_load_note(session->engine->state, NULL);
    session->engine->counted_steps = 0;
    if (stw_is_given(scaffold->init_op))
        STW_TRY(run_with_feeds(session, scaffold->init_op, scaffold->init_feeds));
    if (scaffold->warm_start) STW_TRY(stw_session_warm_start(session, scaffold->warm_start));
    return scaffold->init_fn ? scaffold->init_fn(scaffold->user, session) : NULL;
}

static stw_status *prepare(const stw_session_manager *manager, stw_session *session,
                           char **reason) {
    bool restored;
    STW_TRY(restore(manager, session, &restored));
    if (restored && manager->scaffold->warm_start) stw_warm_start_skip();
    if (!restored) STW_TRY(initialise(manager->scaffold, session));

    STW_TRY(initialise_locals(manager->scaffold, session, reason));
    const char *stage = *reason ? " for local_init" : "";
    if (!*reason) STW_TRY(check_ready(session, manager->scaffold->ready_op, reason));
    if (!*reason) return NULL;
    return stw_status_format(STW_FAILED_PRECONDITION, "%s did not make model ready%s. %s",
                             restored ? "Restoring" : "Init operations", stage, *reason);
}

/* ---- Prepare, recover and wait ---- */

static stw_status *open_session(const stw_session_manager *manager, stw_engine *engine,
                                stw_manager_copy *copy, stw_session **out) {
    *out = NULL;
    STW_TRY(stw_manager_copy_init(copy, manager));
    STW_TRY(check(copy));
    return stw_session_create(engine, &copy->config, out);
}

static stw_status *close_on_error(stw_status *status, stw_session **session) {
    if (!status) return NULL;
    status = stw_session_finish(*session, status);
    *session = NULL;
    return status;
}

stw_status *stw_session_manager_prepare(const stw_session_manager *manager, stw_engine *engine,
                                        stw_session **out) {
    stw_manager_copy copy;
    STW_TRY(open_session(manager, engine, &copy, out));
    char *reason = NULL;
    stw_status *status = prepare(&copy.manager, *out, &reason);
    free(reason);
    return close_on_error(status, out);
}

stw_status *stw_session_manager_recover(const stw_session_manager *manager, stw_engine *engine,
                                        stw_session **out, bool *out_ready) {
    *out_ready = false;
    stw_manager_copy copy;
    STW_TRY(open_session(manager, engine, &copy, out));
    bool restored;
    char *reason = NULL;
    stw_status *status = restore(&copy.manager, *out, &restored);
    if (!status) status = become_ready(&copy.scaffold, *out, &reason);
    *out_ready = !status && restored && !reason;
    free(reason);
    return close_on_error(status, out);
}

static stw_status *wait_until_ready(const stw_session_manager *manager, stw_engine *engine,
                                    char **reason, stw_session **out) {
    stw_manager_copy copy;
    STW_TRY(open_session(manager, engine, &copy, out));
    poller poll = start_polling(&copy.manager, STW_FOREVER);
    for (bool is_first = true, has_time = true;; is_first = false) {
        STW_TRY(become_ready(&copy.scaffold, *out, reason));
        if (!*reason) return NULL;
        if (is_first) stw_log(STW_LOG_INFO, "waiting for the chief to make the model ready");
        stw_status_free(stw_session_finish(*out, NULL));
        *out = NULL;

        STW_TRY(pause_polling(&poll, &has_time));
        if (!has_time)
            return stw_status_format(STW_DEADLINE_EXCEEDED,
                                     "Session was not ready after waiting %g s for the chief. %s",
                                     copy.manager.max_wait_secs, *reason);
        free(*reason);
        *reason = NULL;
        STW_TRY(stw_session_create(engine, &copy.config, out));
    }
}

stw_status *stw_session_manager_wait(const stw_session_manager *manager, stw_engine *engine,
                                     stw_session **out) {
    char *reason = NULL;
    stw_status *status = wait_until_ready(manager, engine, &reason, out);
    free(reason);
    return close_on_error(status, out);
}
