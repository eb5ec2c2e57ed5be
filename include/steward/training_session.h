/* One call for a monitored session that resumes, saves, logs and stops. Drive it with
 * <steward/session.h>. */
#ifndef STEWARD_TRAINING_SESSION_H
#define STEWARD_TRAINING_SESSION_H

#include <steward/hooks.h>
#include <steward/safety.h>
#include <steward/scaffold.h>

STW_BEGIN_DECLS

/* Of a `_steps` and `_secs` pair, set one at most; 0 turns the service off. */
typedef struct stw_training_options {
    size_t struct_size;

    const char *logdir; /* the run directory or its URL; without one nothing is saved */
    int64_t last_step;  /* by default, go on until a hook or the input says stop */

    int64_t save_steps;
    double save_secs;        /* by default 5 to 600, as the cost of a save allows */
    int keep;                /* how many checkpoints, by default the saver's 5; 0 for all */
    double keep_every_hours; /* also keep one checkpoint per such interval */
    bool save_graph;
    int64_t snapshot_limit; /* for background saves, as in stw_checkpoint_options */

    /* A value given to stw_session_report(). Each report causes a checkpoint, and the `keep_best`
     * best of those are kept. With `patience`, that many reports in a row without a new best end
     * training. */
    const char *best_metric;
    bool higher_is_better;
    int keep_best;
    int patience;

    const char *summary_dir; /* by default `logdir` */
    int64_t summary_steps;   /* by default 100 for the graph's summaries, and 1 for the loss */
    double summary_secs;
    int64_t step_rate_steps; /* how often to write the steps a second */
    double progress_secs;    /* between progress lines in a log; a terminal's line is live */

    /* The tensor to check for NaN, and to show and log as "loss". By default that of
     * stw_engine_default_loss(), in the runs that compute it. */
    const char *loss;

    stw_hook *const *hooks;
    size_t hook_count;
    stw_hook *const *chief_only_hooks;
    size_t chief_only_hook_count;

    const stw_scaffold *scaffold;
    const stw_session_config *config;
    const stw_safety *safety;
    double stop_grace_secs;

    bool is_chief;        /* a worker waits for the chief's model, and writes nothing */
    double max_wait_secs; /* how long a worker waits for the chief's model */
} stw_training_options;

#define STW_TRAINING_OPTIONS_INIT                                                                  \
    STW_INIT(stw_training_options, .last_step = STW_DEFAULT, .save_steps = STW_DEFAULT,            \
             .save_secs = STW_DEFAULT, .keep = STW_DEFAULT, .keep_every_hours = STW_DEFAULT,       \
             .save_graph = true, .keep_best = 1, .snapshot_limit = STW_DEFAULT,                    \
             .summary_steps = STW_DEFAULT, .summary_secs = STW_DEFAULT, .step_rate_steps = 100,    \
             .progress_secs = 10, .stop_grace_secs = 120, .is_chief = true, .max_wait_secs = 7200)

/* Fills the caller's `options`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_training_options_init(stw_training_options *options, size_t size);

/* Gives a ready session that the caller owns. It borrows the hooks, and what the scaffold, the
 * config and the safety options point to, until it is closed. It finishes setting the engine up, so
 * no other thread may be doing that. */
STW_API STW_MUST_USE stw_status *stw_training_session_create(stw_engine *engine,
                                                             const stw_training_options *options,
                                                             stw_session **out);

STW_END_DECLS

#endif
