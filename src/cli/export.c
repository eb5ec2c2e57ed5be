#include "cli/arguments.h"
#include "cli/choose_checkpoint.h"
#include "cli/command.h"
#include "cli/path_kind.h"
#include "cli/text.h"

enum { MODEL = STW_CLI_FIRST_KEY, TO, BEST, TAGS };

typedef struct {
    const char *logdir;
    const char *model;
    const char *to;
    const char *tags;
    bool best;
} export_flags;

static const struct argp_option options[] = {
    {"model", MODEL, "MODEL", .doc = "The SavedModel that the run trained"},
    {"to", TO, "DIR", .doc = "Where to write; it must be new or empty"},
    {"best", BEST, .doc = "Take the weights that --keep-best kept, and not the latest"},
    {"tags", TAGS, "TAGS", .doc = "Which graph of the SavedModel (default serve)"},
    {0},
};

static const char help[] = "Writes a SavedModel with a run's weights, whole or not at all. LOGDIR "
                           "may also be one checkpoint."
                           "\vExamples:\n"
                           "  steward export runs/a --model model --to trained\n"
                           "  steward export runs/a --model model --to serving/1 --best\n"
                           "  steward export runs/a/model.ckpt-500 --model model --to early";

static error_t parse(int key, char *text, struct argp_state *state) {
    export_flags *flags = state->input;
    switch (key) {
    case MODEL: flags->model = text; break;
    case TO: flags->to = text; break;
    case BEST: flags->best = true; break;
    case TAGS: flags->tags = text; break;
    case ARGP_KEY_SUCCESS:
        if (!flags->model)
            STW_CLI_REFUSE(state, "--model is missing: name the SavedModel that was trained");
        if (!flags->to) STW_CLI_REFUSE(state, "--to is missing: name a directory to write");
        break;
    default: return stw_cli_parse_operand(key, text, state, "LOGDIR", &flags->logdir);
    }
    return 0;
}

static stw_status *export_run(const export_flags *flags) {
    const stw_tensorflow_jobs *jobs = stw_cli_need_tensorflow();
    stw_located place;
    STW_TRY(stw_cli_locate(flags->logdir, &place));
    const char *checkpoint = place.path;
    if (place.kind == STW_PATH_RUN)
        STW_TRY(stw_cli_choose_checkpoint(place.path, flags->best, &checkpoint));
    else if (place.kind != STW_PATH_CHECKPOINT || flags->best)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "'%s' is not a run directory: name the --logdir of a run",
                                 flags->logdir);
    const char *run = place.kind == STW_PATH_RUN ? place.path : NULL;
    return jobs->export_model(flags->model, flags->tags, run, checkpoint, run && !flags->best,
                              flags->to);
}

int stw_cli_export(int argc, char **argv) {
    export_flags flags = {0};
    const struct argp parser = {options, parse, "LOGDIR --model MODEL --to DIR", .doc = help};
    stw_cli_parse(&parser, argc, argv, &flags);
    stw_log_set_handler(stw_cli_log_safely, NULL);
    return stw_cli_finish(export_run(&flags));
}
