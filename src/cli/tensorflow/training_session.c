#include "cli/tensorflow/training_session.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sysexits.h>

#include <steward/log.h>

#include "cli/signals.h"
#include "cli/tensorflow/open_model.h"
#include "cli/tensorflow/training_loop.h"

static void end_hung_process(void *user, int64_t step) {
    (void)user;
    stw_log(STW_LOG_ERROR, "giving up on step %" PRId64 "; run the same command again to resume",
            step + 1);
    _Exit(stw_is_preempted() ? EX_TEMPFAIL : EXIT_FAILURE);
}

static stw_warm_start warm_start_of(const stw_train_flags *flags) {
    stw_warm_start warm_start = STW_WARM_START_INIT;
    warm_start.path = flags->warm_start;
    warm_start.with_optimizer = flags->warm_optimizer;
    warm_start.skip = flags->warm_skip.items;
    warm_start.skip_count = flags->warm_skip.count;
    warm_start.rename = flags->warm_rename.items;
    warm_start.rename_count = flags->warm_rename.count;
    warm_start.include = flags->warm_include.items;
    warm_start.include_count = flags->warm_include.count;
    warm_start.exclude = flags->warm_exclude.items;
    warm_start.exclude_count = flags->warm_exclude.count;
    warm_start.strip_prefix = flags->warm_strip_prefix;
    return warm_start;
}

static stw_safety safety_of(stw_cli_trainer *self) {
    const stw_train_flags *flags = self->flags;
    stw_safety safety = STW_SAFETY_INIT;
    safety.max_rollbacks = flags->rollbacks;
    safety.watchdog_secs = flags->watchdog_secs;
    safety.time_limit_secs = self->is_worker ? 0 : flags->time_limit_secs; /* the chief saves */
    safety.save_retry_secs = flags->save_retry_secs;
    safety.on_hang = end_hung_process;
    safety.on_rollback = flags->rollback_lr_factor > 0 ? stw_learning_rate_on_rollback : NULL;
    safety.user = &self->rate;
    return safety;
}

stw_status *stw_cli_trainer_run_session(stw_cli_trainer *self) {
    const stw_train_flags *flags = self->flags;
    const stw_warm_start warm_start = warm_start_of(flags);
    stw_scaffold scaffold = STW_SCAFFOLD_INIT;
    scaffold.init_op = flags->init_op;
    scaffold.warm_start = flags->warm_start ? &warm_start : NULL;

    const stw_session_config config = stw_cli_session_config(flags->threads);
    const stw_safety safety = safety_of(self);

    const stw_port *loss = stw_ports_find(self->data.computation.metrics,
                                          self->data.computation.metric_count, STW_LOSS);
    stw_training_options options = STW_TRAINING_OPTIONS_INIT;
    options.logdir = flags->logdir;
    options.last_step = self->record.last_step;
    options.save_steps = flags->save_steps;
    options.save_secs = flags->save_secs;
    options.keep = flags->keep;
    options.snapshot_limit = flags->snapshot_limit;
    options.best_metric = self->validation.ranking.name;
    options.higher_is_better = self->validation.ranking.higher_is_better;
    options.loss = loss ? loss->tensor : NULL;
    options.hooks = &self->progress_hook;
    options.hook_count = 1;
    options.chief_only_hooks = self->chief_hooks;
    options.chief_only_hook_count = self->chief_hook_count;
    options.scaffold = &scaffold;
    options.config = &config;
    options.safety = &safety;
    options.stop_grace_secs = flags->stop_grace_secs;

    stw_session *session;
    stw_cli_on_stop_signal(STW_STOP_BY_SESSION);
    STW_TRY((self->cluster ? stw_cluster_session_create
                           : stw_training_session_create)(self->engine, &options, &session));
    return stw_session_finish(session, stw_training_loop_run(self, session));
}
