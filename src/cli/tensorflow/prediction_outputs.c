#include "cli/tensorflow/prediction_outputs.h"

#include <math.h>
#include <string.h>

#include <steward/log.h>

#include "data/number.h"
#include "tensorflow/extras.h"

/* ---- Shapes ---- */

static stw_status *refuse(const stw_prediction_output *output, const char *cause) {
    return stw_status_format(STW_INVALID_ARGUMENT, "output '%s' %s", output->name, cause);
}

stw_status *stw_prediction_output_take(stw_prediction_output *output, const stw_tensor *batch,
                                       int64_t rows) {
    int rank = stw_tensor_rank(batch) - 1;
    const int64_t *dims = stw_tensor_dims(batch);
    stw_dtype dtype = stw_tensor_dtype(batch);
    if (rank < 0 || rank > STW_MOST_ROW_AXES || dims[0] != rows)
        return refuse(output, "has no row for each row of the data; pick others with --output");
    if (dtype != STW_STRING && !stw_number_supported(dtype))
        return refuse(output, "is neither real numbers nor text; pick others with --output");
    size_t size = (size_t)rank * sizeof *dims;
    if (output->batch && (rank != output->rank || memcmp(output->dims, dims + 1, size) != 0))
        return refuse(output, "changes its shape from batch to batch, so it fits no table");
    memcpy(output->dims, dims + 1, size);
    output->dtype = dtype;
    output->rank = rank;
    output->width = rows > 0 ? stw_tensor_count(batch) / (size_t)rows : 0;
    output->batch = batch;
    return NULL;
}

/* ---- Classes ---- */

/* Returns the output that predicts a label, or NULL. If the export names none, the model must have
 * exactly one. */
static stw_prediction_output *find_output(const stw_prediction_table *table, const json_t *about) {
    const char *name = json_string_value(json_object_get(about, "output"));
    for (size_t i = 0; name && i < table->count; i++)
        if (strcmp(table->outputs[i].name, name) == 0) return &table->outputs[i];
    return !name && table->count == 1 ? table->outputs : NULL;
}

static void set_label(stw_prediction_output *output, const char *label, const json_t *names,
                      const json_t *about) {
    const json_t *threshold = json_object_get(about, "threshold");
    size_t count = json_array_size(names);
    bool is_score = output->width == 1 && count == 2 && json_is_number(threshold);
    if (output->dtype == STW_STRING || (!is_score && (output->width != count || count == 1))) {
        stw_log(STW_LOG_WARNING,
                "leaving the class of '%s' out: output '%s' has %zu value(s) for its %zu classes%s",
                label, output->name, output->width, count,
                output->width == 1 && count == 2 ? ", and the loss implies no threshold" : "");
        return;
    }
    output->label = label;
    output->classes = names;
    output->threshold = json_number_value(threshold);
}

stw_status *stw_prediction_find_labels(const stw_prediction_table *table,
                                       const stw_computation *computation, const char *model,
                                       json_t *classes) {
    const char *path = stw_cli_find_extra(model, STW_LABELS_FILE), *label;
    json_error_t error;
    json_t *labels = path ? json_load_file(path, 0, &error) : NULL, *names;
    if (path && !labels)
        return stw_status_format(STW_DATA_LOSS, "cannot read '%s': %s", path, error.text);
    json_object_foreach(classes, label, names) {
        if (stw_ports_find(computation->inputs, computation->input_count, label)) continue;
        const json_t *about = json_object_get(labels, label);
        stw_prediction_output *output = labels && !about ? NULL : find_output(table, about);
        if (output) set_label(output, label, names, about);
    }
    json_decref(labels);
    return NULL;
}
