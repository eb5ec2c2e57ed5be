/* `steward launch`: gives each task a port, a command and a TF_CONFIG. local_cluster.c runs them.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <string.h>

#include "cli/arguments.h"
#include "cli/command.h"
#include "cli/local_cluster.h"
#include "cli/memory.h"

enum { WORKERS = STW_CLI_FIRST_KEY, PS, EVALUATOR, RESTARTS };
enum { MOST_TASKS_PER_JOB = 128 };

static const struct argp_option options[] = {
    {"workers", WORKERS, "N", .doc = "Workers beside the chief, which trains too (default 1)"},
    {"ps", PS, "N", .doc = "Parameter servers (default 1)"},
    {"evaluator", EVALUATOR, .doc = "Add a task that evaluates each checkpoint"},
    {"restarts", RESTARTS, "N", .doc = "How often to restart each task that dies (default 3)"},
    {0},
};

static const char help[] =
    "Runs a whole cluster on this machine, on loopback ports. Every task runs the command after "
    "the --, with a TF_CONFIG of its own. A program other than `train` gets a `steward serve` "
    "beside it. A signal such as SIGTERM or SIGINT has the chief save, and gives status 75."
    "\vExamples:\n"
    "  steward launch --workers 2 --ps 2 -- \\\n"
    "      train model --logdir runs/a --data x=x.npy y=y.npy --epochs 10\n\n"
    "  steward launch --workers 2 -- ./train_on_cluster model runs/b";

typedef struct {
    int workers;
    int servers;
    bool has_evaluator;
    int restarts;
    char **command;
    size_t command_length;
} launch_flags;

static error_t parse(int key, char *text, struct argp_state *state) {
    launch_flags *flags = state->input;
    switch (key) {
    case WORKERS:
        flags->workers = (int)stw_cli_integer(state, "--workers", text, 0, MOST_TASKS_PER_JOB);
        break;
    case PS:
        flags->servers = (int)stw_cli_integer(state, "--ps", text, 1, MOST_TASKS_PER_JOB);
        break;
    case EVALUATOR: flags->has_evaluator = true; break;
    case RESTARTS:
        flags->restarts = (int)stw_cli_integer(state, "--restarts", text, 0, INT_MAX);
        break;
    case ARGP_KEY_ARGS:
        flags->command = &state->argv[state->next];
        flags->command_length = (size_t)(state->argc - state->next);
        break;
    case ARGP_KEY_NO_ARGS: STW_CLI_REFUSE(state, "the command is missing, as in `-- train ...`");
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

/* ---- Addresses ---- */

/* The socket stays bound, so no other program takes the port while a task restarts. It never
 * listens, so the task's server can still bind the port with SO_REUSEADDR. */
static stw_status *reserve_port(int *out) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (holder < 0 || bind(holder, (struct sockaddr *)&address, sizeof address) != 0 ||
        setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        getsockname(holder, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0)
        return stw_status_format(STW_UNKNOWN, "cannot get a loopback port: %s", strerror(errno));
    *out = ntohs(address.sin_port);
    return NULL;
}

/* Reserves a port for each of a job's tasks, and appends "JOB": [ADDRESS, ...] to `jobs`. */
static stw_status *list_job(const char *job, int count, const char **jobs) {
    const char *addresses = NULL;
    for (int i = 0; i < count; i++) {
        int port = 0;
        STW_TRY(reserve_port(&port));
        addresses = stw_cli_append(addresses, stw_cli_format("\"127.0.0.1:%d\"", port));
    }
    if (addresses) *jobs = stw_cli_append(*jobs, stw_cli_format("\"%s\": [%s]", job, addresses));
    return NULL;
}

/* ---- Processes ---- */

typedef struct {
    const char *jobs; /* the members of TF_CONFIG's "cluster" */
    char **command;
    char **serve; /* NULL if the command brings its own server */
    stw_local_task *tasks;
    size_t count;
} layout;

static void add_job(layout *self, const char *job, int count, stw_local_role role) {
    for (int i = 0; i < count; i++) {
        const char *label = stw_cli_format("%s:%d", job, i);
        const char *config = stw_cli_format(
            "{\"cluster\": {%s}, \"task\": {\"type\": \"%s\", \"index\": %d}}", self->jobs, job, i);
        bool only_serves = role == STW_LOCAL_TASK_SERVER;
        self->tasks[self->count++] = (stw_local_task){
            {label, self->serve && only_serves ? self->serve : self->command, .tf_config = config},
            .role = role};
        if (self->serve && !only_serves && role != STW_LOCAL_TASK_EVALUATOR)
            self->tasks[self->count++] = (stw_local_task){
                {stw_cli_format("%s/server", label), self->serve, .tf_config = config},
                .role = STW_LOCAL_TASK_SERVER};
    }
}

static void choose_commands(const launch_flags *flags, layout *out) {
    char *steward = realpath("/proc/self/exe", NULL);
    char **own = STW_CLI_NEW(char *, flags->command_length + 2);
    own[0] = stw_cli_format("%s", steward ? steward : stw_cli_command_line()[0]);
    free(steward);
    if (strcmp(flags->command[0], "train") == 0) {
        memcpy(&own[1], flags->command, flags->command_length * sizeof(void *));
        out->command = own;
    } else {
        own[1] = "serve";
        out->serve = own;
        out->command = flags->command;
    }
}

static stw_status *lay_out(const launch_flags *flags, layout *out) {
    STW_TRY(list_job("chief", 1, &out->jobs));
    STW_TRY(list_job("worker", flags->workers, &out->jobs));
    STW_TRY(list_job("ps", flags->servers, &out->jobs));
    STW_TRY(list_job("evaluator", flags->has_evaluator, &out->jobs));
    choose_commands(flags, out);
    out->tasks = STW_CLI_NEW(stw_local_task, (size_t)(2 * flags->workers + flags->servers + 3));
    add_job(out, "ps", flags->servers, STW_LOCAL_TASK_SERVER);
    add_job(out, "chief", 1, STW_LOCAL_TASK_CHIEF);
    add_job(out, "worker", flags->workers, STW_LOCAL_TASK_WORKER);
    add_job(out, "evaluator", flags->has_evaluator, STW_LOCAL_TASK_EVALUATOR);
    return NULL;
}

int stw_cli_launch(int argc, char **argv) {
    launch_flags flags = {.workers = 1, .servers = 1, .restarts = 3};
    const struct argp parser = {options, parse, "-- train ARGUMENT...\n-- PROGRAM [ARGUMENT...]",
                                .doc = help};
    stw_cli_parse(&parser, argc, argv, &flags);
    layout cluster = {0};
    stw_status *status = lay_out(&flags, &cluster);
    if (status) return stw_cli_finish(status);
    return stw_local_cluster_run(cluster.tasks, cluster.count, flags.restarts);
}
