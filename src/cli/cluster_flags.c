#include "cli/cluster_flags.h"

#include <steward/cluster.h>

#include "cli/arguments.h"

enum { TRUST_NETWORK = STW_CLI_FIRST_KEY, TASK_TIMEOUT, MAX_WAIT };

static const struct argp_option options[] = {
    {"trust-network", TRUST_NETWORK,
     .doc = "Allow addresses other than loopback. Whoever can reach one can act as you"},
    {"task-timeout", TASK_TIMEOUT, "S",
     .doc = "Take a task that is silent for S seconds as lost (default 20)"},
    {"max-wait", MAX_WAIT, "S",
     .doc = "Fail after waiting S seconds for a task to start or come back (default 1800)"},
    {0},
};

static error_t parse(int key, char *text, struct argp_state *state) {
    stw_cluster_options *cluster = state->input;
    switch (key) {
    case ARGP_KEY_INIT: *cluster = (stw_cluster_options)STW_CLUSTER_OPTIONS_INIT; break;
    case TRUST_NETWORK: cluster->trust_network = true; break;
    case TASK_TIMEOUT:
        cluster->timeout_secs = stw_cli_seconds(state, "--task-timeout", text);
        break;
    case MAX_WAIT: cluster->wait_secs = stw_cli_seconds(state, "--max-wait", text); break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

const struct argp stw_cli_cluster_parser = {.options = options, .parser = parse};
