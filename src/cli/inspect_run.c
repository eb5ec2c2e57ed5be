/* `steward inspect` of a run directory: its state, settings and checkpoints. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <steward/run_directory.h>

#include "base/path.h"
#include "cli/choose_checkpoint.h"
#include "cli/inspect.h"
#include "cli/run_record.h"
#include "cli/text.h"
#include "tensorflow/extras.h"

enum { CLASSES_IN_TEXT = 10 };

static json_t *damage_of(const stw_status *status) {
    return stw_document_text(status ? stw_status_message(status) : NULL);
}

static json_t *step_of(int64_t step) {
    return step < 0 ? json_null() : json_integer(step);
}

static json_t *time_of(double wall_time) {
    struct tm parts;
    char text[64];
    bool is_known = wall_time > 0 && wall_time < 1e11 &&
                    gmtime_r(&(time_t){(time_t)wall_time}, &parts) &&
                    strftime(text, sizeof text, "%FT%TZ", &parts);
    return stw_document_text(is_known ? text : NULL);
}

static json_t *describe_checkpoint(const stw_checkpoint_info *info) {
    json_t *out =
        json_pack("{so so so sb so}", "name", stw_document_text(stw_path_base(info->prefix)),
                  "step", step_of(info->step), "saved", time_of(info->wall_time), "listed",
                  info->listed, "damage", damage_of(info->damage));
    if (info->best_rank == 0) return out;
    stw_document_set(out, "best_rank", json_integer(info->best_rank));
    stw_document_set(out, "metric", stw_document_text(info->metric));
    stw_document_set(out, "value", stw_document_number(info->metric_value));
    return out;
}

/* The entry should be {INPUT: [NAME, ...], ...}. Anything else appears only in the list of tracked
 * state. */
static void describe_classes(stw_bytes bytes, json_t *out) {
    json_t *classes = json_loadb(bytes.data, bytes.size, JSON_ALLOW_NUL, NULL);
    if (json_is_object(classes))
        stw_document_set(out, "classes", classes);
    else
        json_decref(classes);
}

/* Lists the latest checkpoint's tracked state, and returns the record that `steward train` stored
 * in it. */
static stw_run_record describe_tracked(const stw_checkpoint_list *list, json_t *out) {
    stw_run_record record = {.last_step = STW_DEFAULT};
    json_t *tracked = stw_document_set(out, "tracked", json_array());
    const char *name;
    stw_bytes bytes;
    for (size_t i = 0; (name = stw_checkpoint_list_tracked(list, i, &bytes)); i++) {
        stw_document_add(tracked, json_pack("{so sI}", "name", stw_document_text(name), "bytes",
                                            (json_int_t)bytes.size));
        if (strcmp(name, STW_RUN_RECORD) == 0 && bytes.size == sizeof record)
            memcpy(&record, bytes.data, sizeof record);
        if (strncmp(name, STW_CLASSES_STATE, strlen(STW_CLASSES_STATE)) == 0)
            describe_classes(bytes, out);
    }
    stw_document_set(out, "last_step", step_of(record.last_step));
    if (record.rows == 0) return record;
    stw_document_set(out, "rows", json_integer(record.rows));
    stw_document_set(out, "batch_size", json_integer(record.batch_size));
    stw_document_set(out, "seed",
                     record.seed == STW_NO_SHUFFLE ? json_null() : json_integer(record.seed));
    return record;
}

static stw_run_end end_of(const stw_checkpoint_info *latest, const stw_run_record *record) {
    if (!latest) return STW_RUN_NOT_ENDED;
    if (latest->end != STW_RUN_NOT_ENDED) return latest->end;
    if (record->ending == STW_RECORDED_PATIENCE_END) return STW_RUN_OUT_OF_PATIENCE;
    if (record->ending == STW_RECORDED_INPUT_END) return STW_RUN_OUT_OF_INPUT;
    bool is_at_last_step = record->last_step != STW_DEFAULT && latest->step >= record->last_step;
    return is_at_last_step ? STW_RUN_AT_LAST_STEP : STW_RUN_NOT_ENDED;
}

static void describe_state(const stw_checkpoint_list *list, const stw_run_record *record,
                           json_t *out) {
    static const char *const words[][2] = {
        [STW_RUN_NOT_ENDED] = {"stopped", NULL},
        [STW_RUN_PREEMPTED] = {"stopped", "preempted"},
        [STW_RUN_AT_LAST_STEP] = {"finished", "last step"},
        [STW_RUN_OUT_OF_INPUT] = {"finished", "end of input"},
        [STW_RUN_OUT_OF_PATIENCE] = {"stopped early", "patience"},
        [STW_RUN_STOPPED] = {"finished", "ended by the program"},
    };
    const stw_checkpoint_info *latest = stw_checkpoint_list_latest(list);
    const char *state = words[end_of(latest, record)][0],
               *reason = words[end_of(latest, record)][1];
    if (!latest) state = "no checkpoint";
    if (stw_checkpoint_list_is_claimed(list)) state = "running or killed", reason = NULL;
    stw_document_set(out, "state", json_string(state));
    stw_document_set(out, "reason", stw_document_text(reason));
}

static json_t *name_of(const stw_checkpoint_info *info) {
    return stw_document_text(info ? stw_path_base(info->prefix) : NULL);
}

stw_status *stw_cli_describe_run(const char *directory, json_t *out) {
    stw_checkpoint_list *list;
    STW_TRY(stw_cli_list_checkpoints(directory, &list));
    const stw_checkpoint_info *info = stw_checkpoint_list_latest(list);
    stw_run_record record = describe_tracked(list, out);
    describe_state(list, &record, out);
    stw_document_set(out, "step", step_of(info ? info->step : -1));
    stw_document_set(out, "latest", name_of(info));
    stw_document_set(out, "best", name_of(stw_checkpoint_list_best(list)));
    if (stw_checkpoint_list_at(list, 0))
        stw_document_set(out, "state_file_error", damage_of(stw_checkpoint_list_state_error(list)));

    json_t *checkpoints = stw_document_set(out, "checkpoints", json_array());
    for (size_t i = 0; (info = stw_checkpoint_list_at(list, i)); i++)
        if (!stw_cli_was_deleted(directory, info->prefix, info->damage))
            stw_document_add(checkpoints, describe_checkpoint(info));
    stw_checkpoint_list_destroy(list);
    return NULL;
}

static void print_classes(const char *input, const json_t *names) {
    json_t *first = json_array();
    size_t count = json_array_size(names);
    for (size_t i = 0; i < count && i < CLASSES_IN_TEXT; i++)
        stw_document_add(first, json_incref(json_array_get(names, i)));
    char *text = stw_document_show(first);
    if (count > CLASSES_IN_TEXT)
        stw_cli_print("classes of %s: %s and %zu more", input, text, count - CLASSES_IN_TEXT);
    else
        stw_cli_print("classes of %s: %s", input, text);
    free(text);
    json_decref(first);
}

void stw_cli_print_run(const json_t *document) {
    stw_document_print_fields(document,
                              STW_KEYS("state", "reason", "step", "last_step", "rows", "batch_size",
                                       "seed", "latest", "best", "state_file_error"));
    json_t *classes = json_object_get(document, "classes");
    for (void *at = json_object_iter(classes); at; at = json_object_iter_next(classes, at))
        print_classes(json_object_iter_key(at), json_object_iter_value(at));
    stw_document_print_table(
        "checkpoints", json_object_get(document, "checkpoints"),
        STW_KEYS("name", "step", "saved", "best_rank", "metric", "value", "damage"));
    stw_cli_print_curves(document);
}
