#include "monitored/training_session.h"

#include "hooks/stock.h"
#include "lifecycle/patience.h"
#include "monitored/monitored_session.h"

STW_DEFINE_INIT(stw_training_options, STW_TRAINING_OPTIONS_INIT)

/* Makes a stock hook with `constructor`, and gives it to the session. */
#define ADD_HOOK(session, constructor, ...)                                                        \
    do {                                                                                           \
        stw_hook *hook;                                                                            \
        STW_TRY((constructor)(__VA_ARGS__, &hook));                                                \
        STW_TRY(stw_context_add_hook(stw_monitored_session_context(session), hook, true));         \
    } while (0)

static bool is_unset(int64_t steps, double secs) {
    return steps == STW_DEFAULT && secs == STW_DEFAULT;
}

static bool is_off(int64_t steps, double secs) {
    return steps == 0 || secs == 0;
}

static stw_status *check_options(const stw_training_options *options) {
    STW_TRY(stw_check_interval(options->save_steps, options->save_secs, "save"));
    STW_TRY(stw_check_interval(options->summary_steps, options->summary_secs, "summary"));
    return stw_check_patience_options(options->best_metric, options->patience,
                                      !is_off(options->save_steps, options->save_secs));
}

static stw_status *add_event_hooks(stw_session *session, const stw_training_options *options) {
    stw_event_options events = STW_EVENT_OPTIONS_INIT;
    events.directory = options->summary_dir ? options->summary_dir : options->logdir;
    if (!stw_is_given(events.directory)) return NULL;
    events.every_steps = options->step_rate_steps;
    if (events.every_steps != 0) ADD_HOOK(session, stw_step_counter_hook, &events);

    events.every_steps = options->summary_steps;
    events.every_secs = options->summary_secs;
    ADD_HOOK(session, options->loss ? stw_scalar_hook : stw_deferring_scalar_hook, &events);
    if (is_unset(events.every_steps, events.every_secs)) events.every_steps = 100;
    if (!is_off(events.every_steps, events.every_secs))
        ADD_HOOK(session, stw_summary_hook, &events, NULL, 0);
    return NULL;
}

static stw_status *add_checkpoint_hook(stw_session *session, const stw_training_options *options) {
    if (!stw_is_given(options->logdir) || is_off(options->save_steps, options->save_secs))
        return NULL;
    stw_checkpoint_options checkpoints = STW_CHECKPOINT_OPTIONS_INIT;
    checkpoints.directory = options->logdir;
    checkpoints.every_steps = options->save_steps;
    checkpoints.is_adaptive = is_unset(options->save_steps, options->save_secs);
    checkpoints.every_secs = checkpoints.is_adaptive ? STW_LONGEST_SAVE_SECS : options->save_secs;
    checkpoints.snapshot_limit = options->snapshot_limit;
    checkpoints.keep = options->keep;
    checkpoints.keep_every_hours = options->keep_every_hours;
    checkpoints.best_metric = options->best_metric;
    checkpoints.higher_is_better = options->higher_is_better;
    checkpoints.keep_best = options->keep_best;
    checkpoints.save_graph = options->save_graph;
    ADD_HOOK(session, stw_checkpoint_hook, &checkpoints);
    return NULL;
}

static stw_status *add_chief_hooks(stw_session *session, const stw_training_options *options) {
    if (stw_is_given(options->logdir)) STW_TRY(stw_monitored_session_claim(session));
    STW_TRY(stw_context_add_hooks(stw_monitored_session_context(session), options->chief_only_hooks,
                                  options->chief_only_hook_count));
    STW_TRY(add_event_hooks(session, options));
    STW_TRY(add_checkpoint_hook(session, options));
    if (options->patience != 0)
        ADD_HOOK(session, stw_early_stopping_hook, options->best_metric, options->higher_is_better,
                 options->patience, 0);
    return NULL;
}

static stw_status *add_hooks(stw_session *session, const stw_training_options *options) {
    ADD_HOOK(session, stw_loss_hook, options->loss, true);
    if (options->is_chief) STW_TRY(add_chief_hooks(session, options));
    if (options->last_step != STW_DEFAULT)
        ADD_HOOK(session, stw_stop_at_step_hook, options->last_step, STW_DEFAULT);
    if (options->progress_secs != 0 && stw_engine_has_step(session->engine))
        ADD_HOOK(session, stw_progress_hook, options->last_step, options->progress_secs);
    return stw_context_add_hooks(stw_monitored_session_context(session), options->hooks,
                                 options->hook_count);
}

stw_status *stw_training_session_allocate(stw_engine *engine, const stw_training_options *options,
                                          stw_session **out) {
    *out = NULL;
    stw_training_options whole = STW_TRAINING_OPTIONS_INIT;
    STW_TRY(STW_READ_OPTIONS(&whole, options));
    STW_TRY(check_options(&whole));

    stw_session_manager manager = STW_SESSION_MANAGER_INIT;
    manager.config = whole.config;
    manager.scaffold = whole.scaffold;
    manager.checkpoint_dir = whole.logdir;
    manager.max_wait_secs = whole.max_wait_secs;
    stw_monitored_options monitored = STW_MONITORED_OPTIONS_INIT;
    monitored.is_chief = whole.is_chief;
    monitored.manager = &manager;
    monitored.safety = whole.safety;
    monitored.stop_grace_secs = whole.stop_grace_secs;

    STW_TRY(stw_monitored_session_allocate(engine, &monitored, out));
    return add_hooks(*out, &whole);
}

stw_status *stw_training_session_create(stw_engine *engine, const stw_training_options *options,
                                        stw_session **out) {
    return stw_monitored_session_start(out, stw_training_session_allocate(engine, options, out));
}
