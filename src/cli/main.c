/* The entry point of both programs: finds the subcommand, and turns its result into an exit status.
 */
#include <argp.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include <steward/safety.h>

#include "cli/arguments.h"
#include "cli/command.h"
#include "cli/memory.h"
#include "cli/path_kind.h"
#include "cli/signals.h"
#include "cli/text.h"

typedef struct {
    const char *name;
    int (*run)(int argc, char **argv);
} subcommand;

static const subcommand subcommands[] = {
    {"train", stw_cli_train},     {"evaluate", stw_cli_evaluate}, {"predict", stw_cli_predict},
    {"inspect", stw_cli_inspect}, {"verify", stw_cli_verify},     {"diff", stw_cli_diff},
    {"export", stw_cli_export},   {"rewind", stw_cli_rewind},     {"serve", stw_cli_serve},
    {"launch", stw_cli_launch},   {"check", stw_cli_check},
};

static const char help[] =
    "Keeps a training run alive: kill it at any moment, run the same command again, and get the "
    "result of a run that was never interrupted.\n\n"
    "  train     Train an exported model on data files\n"
    "  evaluate  Print a trained model's loss and metrics\n"
    "  predict   Write its predictions to .npy or CSV\n"
    "  inspect   Show a model, checkpoint, run directory or event file\n"
    "  verify    Check every checksum\n"
    "  diff      Name the tensors that differ between two checkpoints\n"
    "  check     Find out whether a program resumes exactly\n"
    "  export    Write a run's weights as a SavedModel or safetensors\n"
    "  rewind    Take a run back to one of its checkpoints\n"
    "  serve     Run one task's server in a cluster\n"
    "  launch    Run a whole cluster on this machine"
    "\v`steward COMMAND --help` has each command's options and examples.\n\n"
    "Exit status: 0 done, 1 failed, 2 wrong usage, 75 preempted with its work saved.";

static char **command_line;

char **stw_cli_command_line(void) {
    return command_line;
}

int stw_cli_finish(stw_status *status) {
    if ((fflush(stdout) != 0 || ferror(stdout)) && !stw_cli_has_lost_reader())
        status = stw_status_first(
            status, stw_status_create(STW_UNKNOWN, "cannot write to standard output"));
    stw_cli_block_sigpipe();
    stw_cli_close_urls();
    stw_log_set_handler(stw_cli_log_safely, NULL);
    return stw_exit_status(status);
}

static int run_subcommand(struct argp_state *state, const char *name) {
    for (size_t i = 0; i < STW_CLI_COUNT(subcommands); i++) {
        if (strcmp(name, subcommands[i].name) != 0) continue;
        int first = state->next - 1;
        state->next = state->argc;
        state->argv[first] = stw_cli_format("steward %s", name); /* for argp's messages */
        return subcommands[i].run(state->argc - first, &state->argv[first]);
    }
    STW_CLI_REFUSE(state, "there is no command '%s'", name);
}

static error_t parse(int key, char *argument, struct argp_state *state) {
    if (key == ARGP_KEY_NO_ARGS)
        argp_state_help(state, stderr, ARGP_HELP_SHORT_USAGE | ARGP_HELP_DOC | ARGP_HELP_EXIT_ERR);
    if (key != ARGP_KEY_ARG) return ARGP_ERR_UNKNOWN;
    *(int *)state->input = run_subcommand(state, argument);
    return 0;
}

int main(int argc, char **argv) {
    command_line = memcpy(STW_CLI_NEW(char *, (size_t)argc + 1), argv, (size_t)argc * sizeof *argv);
    (void)setlocale(LC_CTYPE, "C.UTF-8"); /* to tell what is printable; without it, only ASCII is */
    (void)setenv(STW_CLI_LOG_LEVEL_VARIABLE, STW_CLI_DEFAULT_LOG_LEVEL, false);
    argp_program_version = "steward " STW_VERSION;
    argp_err_exit_status = STW_CLI_WRONG_USAGE;

    int exit_status = EXIT_FAILURE;
    const struct argp parser = {.parser = parse, .args_doc = "COMMAND [ARGUMENT...]", .doc = help};
    stw_cli_parse(&parser, argc, argv, &exit_status);
    return exit_status;
}
