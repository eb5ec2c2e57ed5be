/* A session runs an engine's graph, and holds the values of its variables.
 *
 * The same calls drive a raw session, a monitored one and a supervisor's:
 *
 *     while (!status && !stw_session_should_stop(session))
 *         status = stw_session_step(session, train_step, &trainer);
 *     status = stw_session_finish(session, status);
 *
 * Raw sessions and a supervisor's are thread-safe. One thread at a time drives a monitored session;
 * others use its raw session. */
#ifndef STEWARD_SESSION_H
#define STEWARD_SESSION_H

#include <steward/engine.h>
#include <steward/run.h>

STW_BEGIN_DECLS

typedef struct stw_session stw_session;

typedef struct stw_session_config {
    size_t struct_size;
    const char *target;   /* "grpc://host:port", or NULL to run in this process */
    int intra_op_threads; /* 0 for one a core */
    int inter_op_threads; /* 0 for one a core; -1 for the caller's thread */
    int cpu_devices;      /* 0 for one */
    bool allow_soft_placement;
    bool log_device_placement;
    bool allow_gpu_growth;
    int64_t operation_timeout_ms; /* 0 for none */
    const void *serialized;       /* a ConfigProto message for the rest; the fields above win */
    size_t serialized_size;
} stw_session_config;

#define STW_SESSION_CONFIG_INIT STW_INIT_EMPTY(stw_session_config)

/* Fills the caller's `config`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_session_config_init(stw_session_config *config, size_t size);

/* Opens a raw session, with nothing initialised. The caller owns it. Thread-safe. */
STW_API STW_MUST_USE stw_status *
stw_session_create(stw_engine *engine, const stw_session_config *config, stw_session **out);

/* Executes `run`, and leaves the results in it. Outside a step, a run is a step of its own, and a
 * monitored session repeats it with the same feeds after a recovery. */
STW_API STW_MUST_USE stw_status *stw_session_run(stw_session *session, stw_run *run);

/* Executes one op, as stw_session_run() would. */
STW_API STW_MUST_USE stw_status *stw_session_run_op(stw_session *session, const char *name);

/* Fetches one tensor, as stw_session_run() would. The caller owns it. */
STW_API STW_MUST_USE stw_status *stw_session_fetch(stw_session *session, const char *name,
                                                   stw_tensor **out);

/* One step of training, after `step` earlier ones; -1 if the model has no global step. */
typedef stw_status *stw_step_fn(void *user, stw_session *session, int64_t step);

/* Calls `fn` on this thread as one step: no checkpoint is taken until it returns. After a recovery
 * a monitored session calls it again with the restored step, so that it can feed the right batch.
 * `fn` returns STW_OUT_OF_RANGE to end training cleanly. */
STW_API STW_MUST_USE stw_status *stw_session_step(stw_session *session, stw_step_fn *fn,
                                                  void *user);

/* Tells a monitored session's hooks of a value, such as a validation loss, measured at the current
 * step. They log it, and may keep the checkpoint as the best or stop early. */
STW_API STW_MUST_USE stw_status *stw_session_report(stw_session *session, const char *name,
                                                    double value);

/* Tells the watchdog that a long step is still making progress. A step that evaluates on the raw
 * session must call this. */
STW_API void stw_session_heartbeat(stw_session *session);

/* Returns whether to leave the training loop. If an error is the reason, closing returns it. */
STW_API bool stw_session_should_stop(stw_session *session);

/* As stw_session_should_stop(), but returns the error that a thread reported, unless the session
 * is one that recovers. */
STW_API STW_MUST_USE stw_status *stw_session_check_stop(stw_session *session, bool *out_stop);

/* Gives the global step, or -1 if the model has none. A monitored session knows it without a
 * run. */
STW_API STW_MUST_USE stw_status *stw_session_global_step(stw_session *session, int64_t *out_step);

/* Lends the session under the wrappers, whose runs call no hooks. A recovery replaces it, so ask
 * again each time. NULL after a recovery that failed. */
STW_API stw_session *stw_session_raw(stw_session *session);

/* These lend the session's engine and target, for as long as it lives. Thread-safe. */
STW_API stw_engine *stw_session_engine(const stw_session *session);
STW_API const char *stw_session_target(const stw_session *session);

/* Makes blocked runs, and all later ones, return STW_CANCELLED. Thread-safe on every kind of
 * session. */
STW_API void stw_session_cancel(stw_session *session);

/* Ends the session cleanly, with a last checkpoint if it is supervised, but does not free it.
 * No other thread may be closing it. */
STW_API STW_MUST_USE stw_status *stw_session_close(stw_session *session);

/* Takes the session and `outcome`, the status that the training loop ended with. Closes the
 * session if it is open, frees it, and returns the result of the whole run. No other thread may be
 * using it, except those of its coordinator. */
STW_API STW_MUST_USE stw_status *stw_session_finish(stw_session *session, stw_status *outcome);

STW_END_DECLS

#endif
