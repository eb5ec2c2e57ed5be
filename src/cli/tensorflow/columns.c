#include "cli/tensorflow/columns.h"

#include <stdlib.h>

#include "cli/document.h"
#include "cli/memory.h"
#include "cli/tensorflow/name_lists.h"
#include "tensorflow/extras.h"

enum { MOST_COLUMNS = 4096 }; /* each checkpoint holds the names */

static const stw_name_store store = {STW_COLUMNS_STATE, STW_COLUMNS_FILE};

json_t *stw_columns_of(const stw_pipeline *pipeline) {
    json_t *columns = stw_cli_require(json_object());
    for (size_t i = 0; pipeline->files && i < pipeline->computation->input_count; i++) {
        size_t count;
        const char *const *names = stw_dataset_columns(pipeline->files, i, &count);
        if (count < 2 || count > MOST_COLUMNS) continue;
        json_t *list =
            stw_document_set(columns, pipeline->computation->inputs[i].info.name, json_array());
        for (size_t j = 0; j < count; j++) stw_document_add(list, stw_document_text(names[j]));
    }
    return columns;
}

stw_status *stw_columns_read(const char *model, const char *checkpoint, json_t **out) {
    return stw_name_lists_read(&store, model, checkpoint, out);
}

stw_status *stw_columns_track(const json_t *columns, stw_engine *engine) {
    return stw_name_lists_track(&store, columns, engine, &(uint64_t){0});
}

static bool contains(const json_t *list, const json_t *name) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), name)) return true;
    return false;
}

static bool is_reordered(const json_t *trained, const json_t *now) {
    if (json_array_size(trained) != json_array_size(now) || json_equal(trained, now)) return false;
    for (size_t i = 0; i < json_array_size(now); i++)
        if (!contains(trained, json_array_get(now, i))) return false;
    return true;
}

static stw_status *refuse(const char *input, const json_t *trained) {
    char *shown = stw_document_show(trained);
    stw_status *status = stw_status_format(
        STW_INVALID_ARGUMENT,
        "input '%s' gets its columns in another order than in training, which had %s; pick them "
        "by name in that order, as FILE:A,B,C",
        input, shown);
    free(shown);
    return status;
}

stw_status *stw_columns_check(const json_t *trained, const stw_pipeline *pipeline) {
    json_t *columns = stw_columns_of(pipeline), *names;
    stw_status *status = NULL;
    const char *input;
    json_object_foreach(columns, input, names) {
        if (!status && is_reordered(json_object_get(trained, input), names))
            status = refuse(input, json_object_get(trained, input));
    }
    json_decref(columns);
    return status;
}
