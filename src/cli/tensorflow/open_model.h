/* Opens models and their sessions as each subcommand does. */
#ifndef STW_CLI_TENSORFLOW_OPEN_MODEL_H
#define STW_CLI_TENSORFLOW_OPEN_MODEL_H

#include <steward/cluster.h>
#include <steward/tensorflow.h>

/* `tags` and `cluster` may be NULL. The caller owns the engine. */
STW_MUST_USE stw_status *stw_cli_open_model(const char *model, const char *tags,
                                            const stw_cluster *cluster, stw_engine **out);

/* Refuses a `checkpoint` of `run` that another model trained. `verb`, such as "export", is for the
 * message. */
STW_MUST_USE stw_status *stw_cli_check_trained(const stw_engine *engine, const char *run,
                                               const char *checkpoint, const char *verb);

/* Returns the session's settings. `threads` is --threads, or 0 for TensorFlow's default. */
stw_session_config stw_cli_session_config(int threads);

/* Gives a raw session, which the caller owns, with the weights of `checkpoint` or, if that is NULL,
 * the model's own. `scaffold` must already be finalized. */
STW_MUST_USE stw_status *stw_cli_load_session(stw_engine *engine, const stw_scaffold *scaffold,
                                              const char *checkpoint, int threads,
                                              stw_session **out);

#endif
