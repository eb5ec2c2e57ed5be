#include "cli/tensorflow/warm_start_check.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include <steward/log.h>

#include "cli/choose_checkpoint.h"
#include "cli/document.h"
#include "cli/memory.h"
#include "cli/path_kind.h"
#include "cli/tensorflow/classes.h"
#include "cli/tensorflow/split.h"

/* ---- Classes ---- */

/* Whether a class has another index than before. Lists that share no name are for a new task, and
 * appending names changes no index. */
static bool renumbers_a_class(const json_t *before, const json_t *now) {
    for (size_t i = 0; i < json_array_size(now); i++) {
        if (json_equal(json_array_get(now, i), json_array_get(before, i))) continue;
        for (size_t j = 0; j < json_array_size(before); j++)
            if (json_equal(json_array_get(now, i), json_array_get(before, j))) return true;
    }
    return false;
}

static bool is_spelled_out(const stw_flag_list *flags, const char *input) {
    const char *start = stw_cli_format("%s=", input);
    for (size_t i = 0; i < flags->count; i++)
        if (strncmp(flags->items[i], start, strlen(start)) == 0) return true;
    return false;
}

static stw_status *report_order(const stw_train_flags *flags, const char *input,
                                const json_t *before) {
    char *shown = stw_document_show(before);
    const char *change =
        stw_cli_format("the classes of '%s' have other numbers than in '%s', which has %s", input,
                       flags->warm_start, shown);
    free(shown);
    if (!is_spelled_out(&flags->reading.classes, input))
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "%s. List them in that order as --classes %s=A,B,C, or for a new "
                                 "last layer in any order",
                                 change, input);
    stw_log(STW_LOG_WARNING, "%s; its last layer does not fit them", change);
    return NULL;
}

static stw_status *compare_classes(const stw_train_flags *flags, const json_t *before,
                                   json_t *now) {
    const char *input;
    json_t *names;
    json_object_foreach(now, input, names) {
        if (renumbers_a_class(json_object_get(before, input), names))
            STW_TRY(report_order(flags, input, json_object_get(before, input)));
    }
    return NULL;
}

/* ---- The check ---- */

static stw_status *compare_splits(const stw_train_flags *flags, const stw_pipeline *pipeline,
                                  const char *checkpoint) {
    stw_split before, now = stw_split_of(&flags->reading, pipeline);
    STW_TRY(stw_split_read(checkpoint, &before));
    const char *other = stw_split_compare(before, now);
    if (other && pipeline->subset && before.file_rows == now.file_rows)
        stw_log(STW_LOG_WARNING,
                "'%s' %s; if those were these rows, it has trained on some that "
                "are now held out",
                flags->warm_start, other);
    return NULL;
}

/* The new run keeps these weights even if the source is finished later. */
static stw_status *check_finished(const char *run, const char *shown) {
    stw_checkpoint_list *list;
    STW_TRY(stw_cli_list_checkpoints(run, &list));
    const stw_checkpoint_info *latest = stw_checkpoint_list_latest(list);
    if (latest && (stw_checkpoint_list_is_claimed(list) || latest->end == STW_RUN_PREEMPTED))
        stw_log(STW_LOG_WARNING,
                "'%s' is not finished, so this run starts from its step %" PRId64 " for good. If "
                "that is too early, finish it, delete this run and start again",
                shown, latest->step);
    stw_checkpoint_list_destroy(list);
    return NULL;
}

stw_status *stw_warm_start_check(const stw_train_flags *flags, const stw_training_data *data) {
    const char *path = flags->warm_start;
    if (!path) return NULL;
    stw_located place;
    STW_TRY(stw_cli_open_url(&path, STW_USE_CHECKPOINTS));
    STW_TRY(stw_cli_locate(path, &place));
    const char *checkpoint = place.kind == STW_PATH_CHECKPOINT ? place.path : NULL;
    if (place.kind == STW_PATH_RUN)
        STW_TRY(stw_cli_choose_checkpoint(place.path, false, &checkpoint));
    if (place.kind == STW_PATH_RUN) STW_TRY(check_finished(place.path, flags->warm_start));
    if (json_object_size(data->classes) == 0 && !data->pipeline.subset) return NULL;
    if (checkpoint) STW_TRY(compare_splits(flags, &data->pipeline, checkpoint));
    json_t *before;
    stw_status *status = stw_classes_read(place.path, checkpoint, &before);
    if (!status) status = compare_classes(flags, before, data->classes);
    json_decref(before);
    return status;
}
