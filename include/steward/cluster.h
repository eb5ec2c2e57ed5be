/* Asynchronous training through parameter servers, on TensorFlow's distributed runtime. In
 * libsteward_tensorflow. docs/cluster.md has the roles, the failure table and the security limits.
 *
 *     stw_cluster_create(NULL, &cluster);                     from TF_CONFIG
 *     model_options.cluster = cluster;
 *     stw_tensorflow_open(path, &model_options, &engine);
 *     stw_cluster_session_create(engine, &options, &session); then drive it as any other
 *
 * Each task's server is a `steward serve` process with the same TF_CONFIG. All tasks see the model
 * and the run directory under the same paths. */
#ifndef STEWARD_CLUSTER_H
#define STEWARD_CLUSTER_H

#include <steward/training_session.h>

STW_BEGIN_DECLS

/* A cluster is immutable, so any thread may use it. */
typedef struct stw_cluster stw_cluster;

typedef struct stw_cluster_options {
    size_t struct_size;
    const char *config;  /* JSON; NULL for the environment's TF_CONFIG */
    bool trust_network;  /* allows non-loopback addresses, which anyone on the network can abuse */
    double timeout_secs; /* a task that is silent for this long is lost, however short the step */
    double wait_secs;    /* for a task to start or return, or for the chief to announce the end */
    /* A finished run stays finished until its goal changes. By default the goal is its `last_step`.
     * If something else decides when training ends, give every task the same text here. */
    const char *goal;
} stw_cluster_options;

#define STW_CLUSTER_OPTIONS_INIT                                                                   \
    STW_INIT(stw_cluster_options, .timeout_secs = 20, .wait_secs = 1800)

typedef enum stw_task_role {
    STW_TASK_CHIEF, /* the job "chief" or "master", or else worker 0 */
    STW_TASK_WORKER,
    STW_TASK_PARAMETER_SERVER,
    STW_TASK_EVALUATOR,
} stw_task_role;

typedef struct stw_task {
    stw_task_role role;
    const char *name;    /* such as "worker:1" */
    const char *address; /* "host:port"; NULL for an evaluator, which has no server */
    int64_t part;        /* which part of the data a chief or worker reads; 0 for the chief */
    int64_t parts;       /* how many tasks train */
} stw_task;

/* Fills the caller's `options`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_cluster_options_init(stw_cluster_options *options, size_t size);

/* Gives a cluster that the caller owns, or NULL if the configuration is unset, empty or lists no
 * task. It makes no network connection. Thread-safe, unless the environment is being changed. */
STW_API STW_MUST_USE stw_status *stw_cluster_create(const stw_cluster_options *options,
                                                    stw_cluster **out);

/* Takes and frees the cluster, once its engines and sessions are gone. */
STW_API void stw_cluster_destroy(stw_cluster *cluster);

/* Lends this process's task for the cluster's life. */
STW_API const stw_task *stw_cluster_task(const stw_cluster *cluster);

/* Returns whether the configuration lists an evaluator, or this task is an evaluator. */
STW_API bool stw_cluster_has_evaluator(const stw_cluster *cluster);

/* ---- The chief and the workers ---- */

/* stw_training_session_create() for the role of this task, with an engine that was opened on a
 * cluster. It needs a `logdir`, and ignores `is_chief` and `max_wait_secs`. The caller owns the
 * session. The rules for borrowing and threads are those of that function.
 *
 * A worker's last step returns once the chief has finished, and may return STW_OUT_OF_RANGE, which
 * is a clean end. The chief's clean close ends the run, and with it every task. If the run is
 * already finished, stw_session_should_stop() is true at once, and there is no raw session. */
STW_API STW_MUST_USE stw_status *stw_cluster_session_create(stw_engine *engine,
                                                            const stw_training_options *options,
                                                            stw_session **out);

/* Returns how many steps this task has taken, which is its position in its part of the data. The
 * count is saved and restored with the model. For another kind of session, the global step. Call it
 * on the thread that drives the session. */
STW_API int64_t stw_cluster_position(stw_session *session);

/* For the chief: makes the workers finish their steps and pause until the chief's next step, so
 * that the chief can evaluate a model that is not changing. Does nothing to any other session. Call
 * it on the thread that drives the session. */
STW_API STW_MUST_USE stw_status *stw_cluster_hold(stw_session *session);

/* ---- An evaluator ---- */

/* Receives a checkpoint's prefix, which is lent for the call, and its step. */
typedef stw_status *stw_checkpoint_fn(void *user, const char *prefix, int64_t step);

/* Calls `fn` with the newest checkpoint of `run->logdir` whenever a new one appears, and returns
 * after the last checkpoint of a finished run. Ignores an error about a checkpoint that was deleted
 * meanwhile. Gives up once the chief has been silent for `wait_secs`. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_cluster_follow(const stw_cluster *cluster,
                                                    const stw_training_options *run,
                                                    stw_checkpoint_fn *fn, void *user);

STW_END_DECLS

#endif
