/* `steward rewind`: takes a run back to one of its checkpoints. */
#include <inttypes.h>
#include <string.h>

#include <steward/log.h>
#include <steward/run_directory.h>

#include "cli/arguments.h"
#include "cli/command.h"

enum { TO = STW_CLI_FIRST_KEY };

static const struct argp_option options[] = {
    {"to", TO, "STEP", .doc = "The step of a checkpoint, or best"},
    {0},
};

static const char help[] =
    "Takes a run back to one of its checkpoints, so that it goes on from there, even if it was "
    "finished. The later checkpoints move into a folder abandoned-N, and none is deleted. It "
    "refuses a live run, or in object storage stops it."
    "\vExamples:\n"
    "  steward rewind runs/a --to 12000\n"
    "  steward rewind runs/a --to best";

typedef struct {
    const char *run;
    int64_t step; /* STW_DEFAULT until it is given */
} flags;

static error_t parse(int key, char *text, struct argp_state *state) {
    flags *self = state->input;
    if (key == ARGP_KEY_SUCCESS && self->step == STW_DEFAULT)
        STW_CLI_REFUSE(state, "give --to with a step or best; `steward inspect` lists the steps");
    if (key != TO) return stw_cli_parse_operand(key, text, state, "RUN", &self->run);
    self->step = strcmp(text, "best") == 0 ? STW_BEST_STEP
                                           : stw_cli_integer(state, "--to", text, 0, INT64_MAX);
    return 0;
}

int stw_cli_rewind(int argc, char **argv) {
    flags self = {.step = STW_DEFAULT};
    const struct argp parser = {options, parse, "RUN --to STEP", .doc = help};
    stw_cli_parse(&parser, argc, argv, &self);
    int64_t step;
    stw_status *status = stw_run_rewind(self.run, self.step, &step);
    if (!status) stw_log(STW_LOG_INFO, "'%s' now goes on from step %" PRId64, self.run, step);
    return stw_cli_finish(status);
}
