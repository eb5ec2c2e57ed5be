/* `steward inspect`: its flags, and the choice of what to show for each kind of path. */
#include "cli/inspect.h"

#include <stdlib.h>

#include "cli/arguments.h"
#include "cli/choose_checkpoint.h"
#include "cli/command.h"
#include "cli/memory.h"
#include "cli/path_kind.h"
#include "cli/plot.h"
#include "cli/text.h"

enum { JSON = STW_CLI_FIRST_KEY, TENSOR, CURVE, TAGS };
enum { VALUES_IN_TEXT = 1000 };

typedef struct {
    const char **paths;
    size_t path_count;
    const char *tensor;
    const char *curve;
    const char *tags;
    bool as_json;
} inspect_flags;

typedef void print_fn(const json_t *document);

static const struct argp_option options[] = {
    {"json", JSON, .doc = "Print one JSON object, for scripts"},
    {"tensor", TENSOR, "NAME",
     .doc = "Show a tensor of a checkpoint, of a SavedModel's weights or of a run's latest "
            "checkpoint"},
    {"curve", CURVE, "TAG", .doc = "The curve to plot (default loss)"},
    {"tags", TAGS, "TAGS", .doc = "Which graph of a SavedModel (default serve)"},
    {0},
};

static const char help[] =
    "Shows a model, a checkpoint, safetensors, a run directory or an event file. It "
    "changes nothing, and works on a live run. Given several runs, or a folder of runs, it "
    "compares them."
    "\vExamples:\n"
    "  steward inspect model\n"
    "  steward inspect runs/a --curve eval/accuracy\n"
    "  steward inspect runs/a runs/b\n"
    "  steward inspect runs\n"
    "  steward inspect runs/a/model.ckpt-500 --tensor slope\n"
    "  steward inspect runs/a --json | jq .step";

static error_t parse(int key, char *text, struct argp_state *state) {
    inspect_flags *flags = state->input;
    switch (key) {
    case JSON: flags->as_json = true; break;
    case TENSOR: flags->tensor = text; break;
    case CURVE: flags->curve = text; break;
    case TAGS: flags->tags = text; break;
    case ARGP_KEY_ARG:
        if (!*text) STW_CLI_REFUSE(state, "PATH is missing");
        flags->paths[flags->path_count++] = text;
        break;
    case ARGP_KEY_END:
        if (flags->path_count == 0) STW_CLI_REFUSE(state, "PATH is missing");
        if (flags->path_count > 1 && flags->tensor)
            STW_CLI_REFUSE(state, "--tensor goes with one PATH; `steward diff` compares tensors");
        break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static void print_model(const json_t *document) {
    const json_t *signatures = json_object_get(document, "signatures");
    for (size_t i = 0; i < json_array_size(signatures); i++) {
        const json_t *signature = json_array_get(signatures, i);
        const char *name = json_string_value(json_object_get(signature, "name"));
        const json_t *inputs = json_object_get(signature, "inputs");
        const json_t *outputs = json_object_get(signature, "outputs");
        const char *const *keys = STW_KEYS("name", "dtype", "shape");
        stw_document_print_table(stw_cli_format("signature '%s' takes", name), inputs, keys);
        stw_document_print_table(stw_cli_format("signature '%s' gives", name), outputs, keys);
        if (json_array_size(inputs) + json_array_size(outputs) > 0) continue;
        (void)putchar('\n');
        stw_cli_print("signature '%s' takes and gives nothing", name);
    }
    stw_document_print_table("placeholders", json_object_get(document, "placeholders"),
                             STW_KEYS("name", "dtype", "shape"));
    stw_document_print_table("variables", json_object_get(document, "variables"),
                             STW_KEYS("name", "dtype", "shape", "role", "key", "device"));
    (void)putchar('\n');
    stw_document_print_fields(document, STW_KEYS("train_op", "global_step"));
    const json_t *obstacles = json_object_get(document, "resume_obstacles");
    stw_cli_print("what prevents an exact resume:%s", json_array_size(obstacles) ? "" : " nothing");
    for (size_t i = 0; i < json_array_size(obstacles); i++)
        stw_cli_print("  %s", json_string_value(json_array_get(obstacles, i)));
}

typedef struct {
    const inspect_flags *flags;
    json_t *out;
} tensor_job;

static stw_status *describe_tensor_at(void *user, const char *prefix) {
    const tensor_job *job = user;
    stw_document_set(job->out, "path", stw_document_text(prefix));
    return stw_cli_describe_tensor(prefix, job->flags->tensor,
                                   job->flags->as_json ? SIZE_MAX : VALUES_IN_TEXT, job->out);
}

static stw_status *describe_tensor(const inspect_flags *flags, const stw_located *place,
                                   json_t *out) {
    const char *prefix = place->bundle;
    tensor_job job = {flags, out};
    if (place->kind == STW_PATH_RUN) {
        STW_TRY(stw_cli_choose_checkpoint(place->path, false, &prefix));
        return stw_cli_use_checkpoint(place->path, false, &prefix, describe_tensor_at, &job);
    }
    if (!prefix)
        return stw_status_format(
            STW_INVALID_ARGUMENT,
            "'%s' holds no tensors: --tensor goes with a checkpoint, a SavedModel "
            "or a run directory",
            place->path);
    return describe_tensor_at(&job, prefix);
}

static stw_status *describe_run(const char *directory, stw_shown_curve *shown, json_t *out) {
    STW_TRY(stw_cli_describe_run(directory, out));
    return stw_cli_describe_run_curves(directory, shown, out);
}

static stw_status *describe(const inspect_flags *flags, stw_shown_curve *shown, json_t *out,
                            print_fn **out_print) {
    static const struct {
        const char *name;
        print_fn *print;
    } kinds[] = {
        [STW_PATH_CHECKPOINT] = {"checkpoint", stw_cli_print_checkpoint},
        [STW_PATH_SAVED_MODEL] = {"model", print_model},
        [STW_PATH_SAFETENSORS] = {"safetensors", stw_cli_print_checkpoint},
        [STW_PATH_GRAPH] = {"model", print_model},
        [STW_PATH_EVENTS] = {"events", stw_cli_print_curves},
        [STW_PATH_RUN] = {"run", stw_cli_print_run},
    };
    stw_located place;
    const char *path = flags->paths[0];
    STW_TRY(stw_cli_open_url(&path, flags->tensor ? STW_USE_CHECKPOINTS : STW_USE_WITH_EVENTS));
    STW_TRY(stw_cli_refuse_folder_url(flags->paths[0], path, STW_SEARCH_RUNS));
    STW_TRY(stw_cli_locate(path, &place));
    stw_document_set(out, "kind", json_string(flags->tensor ? "tensor" : kinds[place.kind].name));
    stw_document_set(out, "path", stw_document_text(place.path));
    *out_print = flags->tensor ? stw_cli_print_tensor : kinds[place.kind].print;

    if (flags->tensor) return describe_tensor(flags, &place, out);
    switch (place.kind) {
    case STW_PATH_SAFETENSORS:
    case STW_PATH_CHECKPOINT: return stw_cli_describe_checkpoint(place.path, out);
    case STW_PATH_EVENTS: return stw_cli_describe_curves(place.path, "", shown, out);
    case STW_PATH_RUN: return describe_run(place.path, shown, out);
    default: return stw_cli_need_tensorflow()->describe_model(place.path, flags->tags, out);
    }
}

static stw_status *dump(const json_t *document, const stw_shown_curve *shown) {
    STW_TRY(stw_cli_dump_with_curve(document, shown));
    (void)putchar('\n');
    return NULL;
}

static stw_status *show_one(const inspect_flags *flags, stw_shown_curve *shown, json_t *document) {
    print_fn *print = NULL;
    STW_TRY(describe(flags, shown, document, &print));
    if (flags->curve && !shown->curves)
        return stw_status_format(STW_NOT_FOUND,
                                 "'%s' has no curve '%s'; leave --curve out to list its curves",
                                 flags->paths[0], flags->curve);
    if (flags->as_json) return dump(document, shown);
    stw_document_print_fields(document, STW_KEYS("kind", "path"));
    print(document);
    return shown->curves ? stw_cli_plot(shown->tag, shown->curves, shown->curve) : NULL;
}

static stw_status *inspect_one(const inspect_flags *flags) {
    json_t *document = json_object();
    stw_shown_curve shown = {.tag = flags->curve};
    stw_status *status = show_one(flags, &shown, document);
    stw_curves_destroy(shown.curves);
    json_decref(document);
    return status;
}

/* Collects the runs to compare. There are none if the only PATH is not a folder of runs. */
static stw_status *choose_runs(const inspect_flags *flags, stw_comparison *out) {
    if (flags->path_count > 1) {
        for (size_t i = 0; i < flags->path_count; i++)
            STW_TRY(stw_cli_add_path(out, flags->paths[i]));
        return NULL;
    }
    const char *path = flags->paths[0];
    stw_cli_add_folder(out, path, stw_cli_find_runs(path, STW_SEARCH_RUNS));
    if (out->count == 0 || !flags->tensor) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "'%s' is a folder of runs: --tensor goes with one, such as '%s'", path,
                             out->runs[0].path);
}

static stw_status *inspect(const inspect_flags *flags) {
    stw_comparison runs = {0};
    stw_status *status = choose_runs(flags, &runs);
    if (!status)
        status = runs.count > 0 ? stw_cli_compare(&runs, flags->curve, flags->as_json)
                                : inspect_one(flags);
    stw_cli_free_comparison(&runs);
    return status;
}

int stw_cli_inspect(int argc, char **argv) {
    inspect_flags flags = {.paths = STW_CLI_NEW(const char *, (size_t)argc)};
    stw_cli_parse(&(struct argp){options, parse, "PATH\nRUN RUN...", .doc = help}, argc, argv,
                  &flags);
    stw_log_set_handler(stw_cli_log_safely, NULL);
    stw_document_set_up();
    return stw_cli_finish(inspect(&flags));
}
