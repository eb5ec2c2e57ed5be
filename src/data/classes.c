#include "data/classes.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"
#include "data/missing.h"
#include "data/room.h"

static stw_status *add_class(stw_classes *classes, const char *name) {
    if (name[stw_utf8_span(name)]) return stw_bad_data("expected a class name in UTF-8");
    if (classes->names.count == STW_MAX_CLASSES)
        return stw_bad_data(
            "there are more than the limit of %d classes; is this the right column?",
            STW_MAX_CLASSES);
    STW_TRY(stw_data_check_room(2 * strlen(name)));
    STW_TRY(stw_names_add(&classes->names, name));
    int32_t *index = malloc(sizeof *index);
    if (!index) return stw_out_of_memory();
    *index = (int32_t)classes->names.count - 1;
    stw_status *status = stw_map_put_text(&classes->indices, name, index);
    if (status) free(index);
    return status;
}

stw_status *stw_classes_list(stw_classes *classes, const char *const *names, size_t count) {
    classes->listed = count > 0;
    for (size_t i = 0; i < count; i++) {
        if (stw_map_get_text(&classes->indices, names[i]))
            return stw_bad_data("--classes lists %s twice", stw_quote(names[i]).text);
        STW_TRY(add_class(classes, names[i]));
    }
    return NULL;
}

static stw_status *unknown_class(const stw_classes *classes) {
    stw_phrase list = {0};
    for (size_t i = 0; i < classes->names.count; i++) stw_list_name(&list, classes->names.items[i]);
    return stw_bad_data("expected one of the classes %s", list.text);
}

stw_status *stw_classes_add_row(stw_classes *classes, const char *name, stw_missing missing,
                                int64_t row, stw_array *indices) {
    const int32_t *known = stw_map_get_text(&classes->indices, name);
    int32_t index = 0;
    if (known) {
        index = *known;
    } else if (stw_spells_missing(name)) {
        STW_TRY(stw_check_missing(missing, false));
        STW_TRY(stw_array_drop_row(indices, row));
    } else {
        index = (int32_t)classes->names.count;
        STW_TRY(classes->listed ? unknown_class(classes) : add_class(classes, name));
    }
    return stw_array_add_number(indices, &index);
}

static stw_status *encode_row(stw_classes *classes, stw_missing missing, stw_bytes string,
                              int64_t row, stw_array *indices) {
    char *name = strndup(string.data, string.size);
    if (!name) return stw_out_of_memory();
    stw_status *status = strlen(name) < string.size
                             ? stw_bad_data("a class name cannot have a zero byte")
                             : stw_classes_add_row(classes, name, missing, row, indices);
    if (status)
        status = stw_status_annotate(status, "row %" PRId64 " is %s", row + 1,
                                     *name ? stw_quote(name).text : "empty");
    free(name);
    return status;
}

stw_status *stw_classes_encode(stw_classes *classes, stw_missing missing, stw_array *array) {
    if (array->encoding.dtype != STW_STRING)
        return stw_bad_data("it holds %s values, and --classes needs names; leave the flag out if "
                            "they are class indices",
                            stw_dtype_name(array->encoding.dtype));
    if (stw_array_row_length(array) != 1)
        return stw_bad_data("each row has %zu strings, and --classes needs one",
                            stw_array_row_length(array));
    stw_array indices = {.encoding.dtype = STW_INT32, .shape = {1, {array->shape.dims[0]}}};
    const stw_bytes *strings = (const stw_bytes *)array->values;
    stw_status *status = NULL;
    for (int64_t row = 0; !status && row < indices.shape.dims[0]; row++)
        status = encode_row(classes, missing, strings[row], row, &indices);
    indices.values = (char *)indices.unpacked.items;
    stw_array_free(array);
    *array = indices;
    return status;
}

typedef struct {
    int32_t *order;
    char **old_names;
    stw_names sorted;
} sorting;

static stw_status *keep_if_used(void *user, stw_bytes key, void *value) {
    (void)key;
    sorting *work = user;
    int32_t old = *(int32_t *)value;
    if (!work->order[old]) return NULL;
    work->order[old] = (int32_t)work->sorted.count;
    return stw_names_add(&work->sorted, work->old_names[old]);
}

/* The map is in the order of bytes, which in UTF-8 is the order of code points. */
stw_status *stw_classes_sort(stw_classes *classes, int32_t *order) {
    sorting work = {.old_names = classes->names.items};
    work.order = order;
    stw_status *status = stw_map_each(&classes->indices, keep_if_used, &work);
    stw_classes_free(classes);
    classes->names = work.sorted;
    return status;
}

void stw_classes_free(stw_classes *classes) {
    stw_names_free(&classes->names);
    stw_map_free_with_values(&classes->indices);
    *classes = (stw_classes){0};
}
