/* The subcommands. Each parses its own arguments, and returns the exit status.
 *
 * Two programs are built from them. `steward` starts at once and needs no TensorFlow. When the work
 * does, it hands over to `steward-tensorflow`, which also has the files of tensorflow/. */
#ifndef STW_CLI_COMMAND_H
#define STW_CLI_COMMAND_H

#include <stdbool.h>

#include <steward/status.h>

/* The command shows TensorFlow's errors, but not its notices and warnings. */
#define STW_CLI_LOG_LEVEL_VARIABLE "TF_CPP_MIN_LOG_LEVEL"
#define STW_CLI_DEFAULT_LOG_LEVEL "2"

int stw_cli_train(int argc, char **argv);
int stw_cli_evaluate(int argc, char **argv);
int stw_cli_predict(int argc, char **argv);
int stw_cli_inspect(int argc, char **argv);
int stw_cli_verify(int argc, char **argv);
int stw_cli_diff(int argc, char **argv);
int stw_cli_check(int argc, char **argv);
int stw_cli_export(int argc, char **argv);
int stw_cli_rewind(int argc, char **argv);
int stw_cli_serve(int argc, char **argv);
int stw_cli_launch(int argc, char **argv);

struct json_t;
struct stw_cluster_options;
struct stw_inference_flags;
struct stw_train_flags;

typedef struct stw_tensorflow_jobs {
    stw_status *(*train)(const struct stw_train_flags *flags);
    stw_status *(*evaluate)(const struct stw_inference_flags *flags);
    stw_status *(*predict)(const struct stw_inference_flags *flags);
    stw_status *(*describe_model)(const char *model, const char *tags, struct json_t *out);
    /* `run` is the directory that `checkpoint` was chosen from, or NULL. It `is_final` if it is
     * that run's latest. */
    stw_status *(*export_model)(const char *model, const char *tags, const char *run,
                                const char *checkpoint, bool is_final, const char *directory);
    stw_status *(*serve)(const struct stw_cluster_options *options, int threads);
} stw_tensorflow_jobs;

/* In `steward` this does not return: the other program takes over the process, and starts on the
 * same command line. So call it before doing or printing anything. */
const stw_tensorflow_jobs *stw_cli_need_tensorflow(void);

/* The process's arguments, as they were typed. */
char **stw_cli_command_line(void);

/* Takes the result of a subcommand, shows it, and gives the exit status. */
int stw_cli_finish(stw_status *status);

#endif
