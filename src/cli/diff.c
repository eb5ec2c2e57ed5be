/* `steward diff`: compares two checkpoints, and prints a line for each tensor that differs. */
#include <inttypes.h>
#include <math.h>

#include "checkpoint/difference.h"
#include "cli/arguments.h"
#include "cli/choose_checkpoint.h"
#include "cli/command.h"
#include "cli/memory.h"
#include "cli/path_kind.h"
#include "cli/text.h"

static const char help[] =
    "Compares two checkpoints bit for bit. It names each tensor that differs and by how much, and "
    "then exits with status 1. A run stands for its latest checkpoint, and a SavedModel for its "
    "weights. Either may be safetensors."
    "\vExamples:\n"
    "  steward diff runs/straight runs/resumed\n"
    "  steward diff runs/a/model.ckpt-500 runs/a";

/* ---- One line for each difference ---- */

static const char *describe(const stw_tensor_info *info) {
    char text[128];
    return stw_cli_format("%s", stw_tensor_info_describe(info, text, sizeof text));
}

/* Returns an element's position, as in " at [3,4]", or "" for a scalar. */
static const char *position(const stw_tensor_info *info, size_t index) {
    const char *text = "";
    for (int axis = info->rank; axis-- > 0; index /= (size_t)info->dims[axis])
        text = stw_cli_format("%zu%s%s", index % (size_t)info->dims[axis], *text ? "," : "", text);
    return *text ? stw_cli_format(" at [%s]", text) : text;
}

static const char *how_values_differ(const stw_difference *found) {
    if (found->count == 0) return "its bytes differ";
    const char *how_many = stw_cli_format("%zu of %zu differ", found->differing, found->count);
    const char *where = position(found->infos[0], found->largest_at);
    if (!found->is_numeric)
        return stw_cli_format("%s%s%s", how_many, *where ? ", first" : "", where);
    if (isnan(found->largest)) return stw_cli_format("%s, and only one is NaN%s", how_many, where);
    if (found->largest == 0)
        return stw_cli_format("%s, only in the bits of a zero or NaN", how_many);
    return stw_cli_format("%s, by up to %g%s", how_many, found->largest, where);
}

static void show(void *prefixes, const stw_difference *found) {
    const stw_tensor_info *a = found->infos[0], *b = found->infos[1];
    if (!a || !b)
        stw_cli_print("%s: only in %s", found->name, ((const char **)prefixes)[a ? 0 : 1]);
    else if (!found->are_alike)
        stw_cli_print("%s: %s and %s", found->name, describe(a), describe(b));
    else
        stw_cli_print("%s: %s", found->name, how_values_differ(found));
}

/* ---- The command ---- */

static stw_status *choose(const char *path, const char **out_prefix, bool *out_is_run) {
    stw_located place;
    STW_TRY(stw_cli_locate(path, &place));
    *out_prefix = place.bundle;
    *out_is_run = place.kind == STW_PATH_RUN;
    if (*out_is_run) return stw_cli_choose_checkpoint(path, false, out_prefix);
    if (place.bundle) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "'%s' has no tensors: name a run, a checkpoint or a SavedModel", path);
}

/* Prints nothing and leaves `out_is_done` false if a live run has deleted its checkpoint meanwhile.
 */
static stw_status *try_to_compare(const char *paths[2], stw_comparison *out, bool *out_is_done) {
    const char *prefixes[2];
    bool is_run[2];
    for (int i = 0; i < 2; i++) STW_TRY(choose(paths[i], &prefixes[i], &is_run[i]));
    stw_comparison comparison = {show, .user = (void *)prefixes};
    stw_status *status = stw_checkpoints_compare(prefixes, &comparison);
    *out = comparison;
    *out_is_done = true;
    for (int i = 0; i < 2 && stw_status_code(status) == STW_NOT_FOUND; i++)
        if (is_run[i] && stw_cli_was_deleted(paths[i], prefixes[i], status)) *out_is_done = false;
    if (*out_is_done) return status;
    stw_status_free(status);
    return NULL;
}

static stw_status *diff(const char *paths[2], bool *out_are_same) {
    stw_comparison result = {0};
    bool is_done = false;
    for (int i = 0; i < 2; i++) STW_TRY(stw_cli_open_url(&paths[i], STW_USE_CHECKPOINTS));
    for (int tries = 0; !is_done && tries < STW_CLI_RACE_TRIES; tries++)
        STW_TRY(try_to_compare(paths, &result, &is_done));
    if (!is_done) return stw_cli_lost_race(stw_cli_format("%s' or '%s", paths[0], paths[1]));

    const int64_t *steps = result.steps;
    bool steps_differ = steps[0] >= 0 && steps[1] >= 0 && steps[0] != steps[1];
    if (steps_differ)
        stw_cli_print("the steps differ: %" PRId64 " and %" PRId64, steps[0], steps[1]);
    if (result.differing)
        stw_cli_print("%zu of %zu tensors differ", result.differing, result.entries);
    else
        stw_cli_print("all %zu tensors are identical", result.entries);
    *out_are_same = !steps_differ && result.differing == 0;
    return NULL;
}

static error_t parse(int key, char *text, struct argp_state *state) {
    const char **paths = state->input;
    if (key == ARGP_KEY_END && state->arg_num != 2)
        STW_CLI_REFUSE(state, "name two runs, checkpoints or SavedModels");
    if (key != ARGP_KEY_ARG) return ARGP_ERR_UNKNOWN;
    if (state->arg_num < 2) paths[state->arg_num] = text;
    return 0;
}

int stw_cli_diff(int argc, char **argv) {
    const char *paths[2] = {0};
    const struct argp parser = {NULL, parse, "A B", .doc = help};
    stw_cli_parse(&parser, argc, argv, (void *)paths);
    stw_log_set_handler(stw_cli_log_safely, NULL);
    bool are_same = false;
    int exit_status = stw_cli_finish(diff(paths, &are_same));
    return are_same ? exit_status : EXIT_FAILURE;
}
