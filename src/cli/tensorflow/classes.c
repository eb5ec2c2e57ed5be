#include "cli/tensorflow/classes.h"

#include <inttypes.h>
#include <isa-l/crc64.h>
#include <stdlib.h>
#include <string.h>

#include "base/fs.h"
#include "cli/document.h"
#include "cli/memory.h"
#include "cli/tensorflow/computation.h"
#include "tensorflow/extras.h"
#include "tensorflow/trained.h"

enum { FILE_LIMIT = 64 << 20 };

/* ---- Stored lists ---- */

static bool is_list_of_names(const json_t *list) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!json_is_string(json_array_get(list, i))) return false;
    return json_array_size(list) > 0;
}

static stw_status *parse(stw_bytes text, const char *source, json_t *out) {
    json_t *stored = json_loadb(text.data, text.size, 0, NULL), *list;
    bool is_valid = json_is_object(stored);
    const char *input;
    json_object_foreach(stored, input, list) is_valid &= is_list_of_names(list);
    if (is_valid) (void)json_object_update(out, stored); /* it fails only without memory */
    json_decref(stored);
    if (is_valid) return NULL;
    return stw_status_format(STW_DATA_LOSS, "the class names in '%s' are damaged", source);
}

stw_status *stw_classes_read(const char *model, const char *checkpoint, json_t **out) {
    stw_document_set_up();
    *out = json_object();
    stw_buffer text = {0};
    const char *file = stw_cli_find_extra(model, STW_CLASSES_FILE), *source = checkpoint;
    stw_status *status =
        checkpoint ? stw_tf_read_state(checkpoint, STW_CLASSES_STATE, &text) : NULL;
    if (!status && text.count == 0 && file) status = stw_fs_read(source = file, FILE_LIMIT, &text);
    if (!status && text.count > 0) status = parse(stw_buffer_bytes(&text), source, *out);
    stw_buffer_free(&text);
    return status;
}

/* The tracked name ends in the checksum, because a tracked entry may not change its size. */
stw_status *stw_classes_track(const json_t *classes, stw_engine *engine, uint64_t *out_checksum) {
    *out_checksum = 0;
    if (json_object_size(classes) == 0) return NULL;
    size_t size = json_dumpb(classes, NULL, 0, JSON_SORT_KEYS);
    char *text = STW_CLI_NEW(char, size);
    (void)json_dumpb(classes, text, size, JSON_SORT_KEYS);
    *out_checksum = crc64_ecma_refl(0, (const uint8_t *)text, size);
    const char *name = stw_cli_format(STW_CLASSES_STATE "%016" PRIx64, *out_checksum);
    return stw_engine_track(engine, name, text, size, true);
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
