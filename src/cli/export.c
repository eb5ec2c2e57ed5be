/* `steward export`: its flags, and the choice of the checkpoint and the format. */
#include "cli/arguments.h"
#include "cli/choose_checkpoint.h"
#include "cli/command.h"
#include "cli/export_safetensors.h"
#include "cli/memory.h"
#include "cli/path_kind.h"
#include "cli/text.h"
#include "format/safetensors.h"

enum {
    MODEL = STW_CLI_FIRST_KEY,
    TO,
    BEST,
    TAGS,
    INCLUDE,
    EXCLUDE,
    STRIP_PREFIX,
    MAX_SHARD_SIZE,
    KEYS
};

typedef struct {
    const char *logdir;
    const char *model;
    const char *to;
    const char *tags;
    bool best;
    const char **include, **exclude; /* the lists of the options below */
    stw_safetensors_options safetensors;
    bool keeps_keys;
} export_flags;

static const struct argp_option options[] = {
    {"to", TO, "PATH", .doc = "A new FILE.safetensors, or a new or empty directory"},
    {"best", BEST, .doc = "Take the weights that --keep-best kept, and not the latest"},

    {.doc = "To a SavedModel:", .group = 1},
    {"model", MODEL, "MODEL", .doc = "The SavedModel that the run trained"},
    {"tags", TAGS, "TAGS", .doc = "Which graph of the SavedModel (default serve)"},

    {.doc = "To safetensors:", .group = 2},
    {"include", INCLUDE, "PATTERN", .doc = "Take only the tensors that match; repeatable"},
    {"exclude", EXCLUDE, "PATTERN", .doc = "Take none that match; repeatable"},
    {"strip-prefix", STRIP_PREFIX, "PREFIX", .doc = "Take it off the names that start with it"},
    {"max-shard-size", MAX_SHARD_SIZE, "SIZE",
     .doc = "Above this size, such as 5GB, write several files and an index"},
    {"keys", KEYS, .doc = "Take all of a Keras checkpoint by its keys, not the weights by layer"},
    {0},
};

static const char help[] =
    "Writes a run's weights as a SavedModel or as safetensors, whole or not at all. LOGDIR "
    "may also be one checkpoint, and for safetensors a SavedModel or safetensors."
    "\vExamples:\n"
    "  steward export runs/a --model model --to trained\n"
    "  steward export runs/a --model model --to serving/1 --best\n"
    "  steward export runs/a/model.ckpt-500 --model model --to early\n"
    "  steward export runs/a --to model.safetensors --exclude 'adam/*'";

static void check(struct argp_state *state, const export_flags *flags) {
    if (!flags->to)
        STW_CLI_REFUSE(state, "--to is missing: name a directory or a FILE.safetensors to write");
    if (stw_is_safetensors_name(flags->to)) {
        if (flags->model || flags->tags)
            STW_CLI_REFUSE(state, "--model and --tags are for a SavedModel, not for safetensors");
        return;
    }
    if (stw_name_filter_is_given(STW_NAME_FILTER(&flags->safetensors)) ||
        flags->safetensors.max_shard_size || flags->keeps_keys)
        STW_CLI_REFUSE(state, "--include, --exclude, --strip-prefix, --max-shard-size and --keys "
                              "need --to FILE.safetensors");
    if (!flags->model)
        STW_CLI_REFUSE(state, "--model is missing: name the SavedModel that was trained, or export "
                              "--to FILE.safetensors");
}

static error_t parse(int key, char *text, struct argp_state *state) {
    export_flags *flags = state->input;
    switch (key) {
    case MODEL: flags->model = text; break;
    case TO: flags->to = text; break;
    case BEST: flags->best = true; break;
    case TAGS: flags->tags = text; break;
    case INCLUDE: flags->include[flags->safetensors.include_count++] = text; break;
    case EXCLUDE: flags->exclude[flags->safetensors.exclude_count++] = text; break;
    case STRIP_PREFIX: flags->safetensors.strip_prefix = text; break;
    case MAX_SHARD_SIZE:
        flags->safetensors.max_shard_size = stw_cli_bytes(state, "--max-shard-size", text);
        break;
    case KEYS: flags->keeps_keys = true; break;
    case ARGP_KEY_SUCCESS: check(state, flags); break;
    default: return stw_cli_parse_operand(key, text, state, "LOGDIR", &flags->logdir);
    }
    return 0;
}

static stw_status *refuse_source(const export_flags *flags) {
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "'%s' is not a run directory: name the --logdir of a run",
                             flags->logdir);
}

static stw_status *locate(const char *path, stw_located *out) {
    STW_TRY(stw_cli_open_url(&path, STW_USE_CHECKPOINTS));
    return stw_cli_locate(path, out);
}

static stw_status *export_safetensors(const export_flags *flags) {
    stw_located place;
    STW_TRY(locate(flags->logdir, &place));
    stw_safetensors_job job = {flags->to, flags->safetensors, .keeps_keys = flags->keeps_keys};
    const char *prefix = place.bundle;
    if (prefix && !flags->best) return stw_cli_export_safetensors(&job, prefix);
    if (place.kind != STW_PATH_RUN) return refuse_source(flags);
    job.is_final = !flags->best;
    STW_TRY(stw_cli_choose_checkpoint(place.path, flags->best, &prefix));
    return stw_cli_use_checkpoint(place.path, flags->best, &prefix, stw_cli_export_safetensors,
                                  &job);
}

static stw_status *export_saved_model(const export_flags *flags) {
    const stw_tensorflow_jobs *jobs = stw_cli_need_tensorflow();
    stw_located place;
    STW_TRY(locate(flags->logdir, &place));
    const char *checkpoint = place.path;
    if (place.kind == STW_PATH_RUN)
        STW_TRY(stw_cli_choose_checkpoint(place.path, flags->best, &checkpoint));
    else if (place.kind != STW_PATH_CHECKPOINT || flags->best)
        return refuse_source(flags);
    const char *run = place.kind == STW_PATH_RUN ? place.path : NULL;
    return jobs->export_model(flags->model, flags->tags, run, checkpoint, run && !flags->best,
                              flags->to);
}

int stw_cli_export(int argc, char **argv) {
    export_flags flags = {.safetensors = STW_SAFETENSORS_OPTIONS_INIT};
    flags.safetensors.include = flags.include = STW_CLI_NEW(const char *, (size_t)argc);
    flags.safetensors.exclude = flags.exclude = STW_CLI_NEW(const char *, (size_t)argc);
    const struct argp parser = {
        options, parse, "LOGDIR --model MODEL --to DIR\nLOGDIR --to FILE.safetensors", .doc = help};
    stw_cli_parse(&parser, argc, argv, &flags);
    stw_log_set_handler(stw_cli_log_safely, NULL);
    return stw_cli_finish(stw_is_safetensors_name(flags.to) ? export_safetensors(&flags)
                                                            : export_saved_model(&flags));
}
