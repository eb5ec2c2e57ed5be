#include "cli/tensorflow/classes.h"

#include <stdlib.h>
#include <string.h>

#include "cli/document.h"
#include "cli/memory.h"
#include "cli/tensorflow/computation.h"
#include "cli/tensorflow/name_lists.h"
#include "tensorflow/extras.h"

static const stw_name_store store = {STW_CLASSES_STATE, STW_CLASSES_FILE};

stw_status *stw_classes_read(const char *model, const char *checkpoint, json_t **out) {
    return stw_name_lists_read(&store, model, checkpoint, out);
}

stw_status *stw_classes_track(const json_t *classes, stw_engine *engine, uint64_t *out_checksum) {
    return stw_name_lists_track(&store, classes, engine, out_checksum);
}

/* ---- Flags ---- */

static stw_status *split_names(const char *text, json_t *out) {
    for (const char *end;; text = end + 1) {
        end = strchrnul(text, ',');
        text += strspn(text, " ");
        json_t *name = end > text ? json_stringn(text, (size_t)(end - text)) : NULL;
        if (!name) return stw_status_create(STW_INVALID_ARGUMENT, "a name is empty, or not UTF-8");
        stw_document_add(out, name);
        if (!*end) return NULL;
    }
}

static stw_status *refuse_other_list(const json_t *stored) {
    char *shown = stw_document_show(stored);
    stw_status *status = stw_status_format(
        STW_FAILED_PRECONDITION, "the model was trained with %s; leave the flag out", shown);
    free(shown);
    return status;
}

static stw_status *add_flag(json_t *classes, const char *text, bool are_fixed) {
    const char *input = stw_cli_input_name(text), *equals = strchr(text, '=');
    const json_t *stored = are_fixed ? json_object_get(classes, input) : NULL;
    if (!equals && are_fixed && !stored)
        return stw_status_format(STW_NOT_FOUND,
                                 "the model has no class names for '%s', and these files may lack "
                                 "some; list them in the order of training, as --classes %s=A,B,C",
                                 input, input);
    if (!equals) return NULL;
    json_t *list = json_array();
    stw_status *status = split_names(equals + 1, list);
    if (!status && stored && !json_equal(stored, list)) status = refuse_other_list(stored);
    if (!status && json_object_set(classes, input, list) != 0)
        status = stw_status_create(STW_INVALID_ARGUMENT, "the input's name is not UTF-8");
    json_decref(list);
    return status;
}

stw_status *stw_classes_add_flags(json_t *classes, const stw_flag_list *flags, bool are_fixed) {
    for (size_t i = 0; i < flags->count; i++)
        STW_TRY(stw_status_annotate(add_flag(classes, flags->items[i], are_fixed), "--classes %s",
                                    flags->items[i]));
    return NULL;
}

bool stw_classes_are_flagged(const stw_flag_list *flags, const char *input) {
    for (size_t i = 0; i < flags->count; i++)
        if (strcmp(stw_cli_input_name(flags->items[i]), input) == 0) return true;
    return false;
}

/* ---- Data ---- */

void stw_classes_apply(const json_t *classes, stw_data_input *input) {
    const json_t *list = json_object_get(classes, input->info.name);
    const char **names = list ? STW_CLI_NEW(const char *, json_array_size(list)) : NULL;
    for (size_t i = 0; names && i < json_array_size(list); i++)
        names[i] = json_string_value(json_array_get(list, i));
    input->has_classes = true;
    input->classes = names;
    input->class_count = json_array_size(list);
}

void stw_classes_add_found(json_t *classes, const char *input, const stw_dataset *dataset,
                           size_t index) {
    size_t count;
    const char *const *names = stw_dataset_classes(dataset, index, &count);
    if (!names || json_object_get(classes, input)) return;
    json_t *list = stw_document_set(classes, input, json_array());
    for (size_t i = 0; i < count; i++) stw_document_add(list, stw_document_text(names[i]));
}
