/* The flags of `steward serve`. tensorflow/roles.c does the work. */
#include <steward/cluster.h>

#include "cli/arguments.h"
#include "cli/cluster_flags.h"
#include "cli/command.h"
#include "cli/signals.h"

enum { THREADS = STW_CLI_FIRST_KEY };

static const struct argp_option options[] = {
    {"threads", THREADS, "N", .doc = "Threads to compute on (default: one a core)"},
    {0},
};

static const char help[] =
    "Runs the TensorFlow server of the task that TF_CONFIG names, until the chief has finished. "
    "That task is a parameter server, or the chief or worker of a C program."
    "\vExamples:\n"
    "  export TF_CONFIG='{\"task\": {\"type\": \"ps\", \"index\": 0}, \"cluster\":\n"
    "      {\"chief\": [\"127.0.0.1:2222\"], \"ps\": [\"127.0.0.1:2223\"]}}'\n"
    "  steward serve --threads 4";

typedef struct {
    stw_cluster_options cluster;
    int threads;
} serve_flags;

static error_t parse(int key, char *text, struct argp_state *state) {
    serve_flags *flags = state->input;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &flags->cluster;
    else if (key == THREADS)
        flags->threads = (int)stw_cli_integer(state, "--threads", text, 1, STW_CLI_MOST_THREADS);
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

int stw_cli_serve(int argc, char **argv) {
    serve_flags flags = {0};
    const struct argp parser = {options, parse, .doc = help,
                                .children =
                                    (const struct argp_child[]){STW_CLI_CLUSTER_FLAGS, {0}}};
    stw_cli_parse(&parser, argc, argv, &flags);

    stw_cli_block_sigpipe();
    stw_cli_on_stop_signal(STW_STOP_LATER);
    const stw_tensorflow_jobs *jobs = stw_cli_need_tensorflow();
    stw_cli_on_stop_signal(STW_STOP_AT_ONCE);
    return stw_cli_finish(jobs->serve(&flags.cluster, flags.threads));
}
