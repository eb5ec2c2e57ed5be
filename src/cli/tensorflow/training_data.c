#include "cli/tensorflow/training_data.h"

#include <inttypes.h>
#include <stdlib.h>

#include <steward/log.h>

#include "cli/document.h"
#include "cli/tensorflow/choose_computation.h"
#include "cli/tensorflow/classes.h"
#include "cli/tensorflow/columns.h"

enum { MOST_SHOWN = 300 }; /* characters of a list of classes */

static stw_status *check_classes_flags(const stw_computation *computation,
                                       const stw_flag_list *flags) {
    for (size_t i = 0; i < flags->count; i++) {
        const char *name = stw_cli_input_name(flags->items[i]);
        if (!stw_ports_find(computation->inputs, computation->input_count, name))
            return stw_status_format(STW_NOT_FOUND,
                                     "--classes: %s has no input '%s'; name the input, as --data "
                                     "does, and not the column",
                                     computation->title, name);
    }
    return NULL;
}

static void log_data(const stw_training_data *self) {
    const stw_pipeline *pipeline = &self->pipeline;
    if (pipeline->subset)
        stw_log(STW_LOG_INFO, "training on %" PRId64 " rows, and holding %" PRId64 " out",
                stw_dataset_rows(pipeline->subset),
                stw_dataset_rows(pipeline->files) - stw_dataset_rows(pipeline->subset));
    const char *input;
    json_t *names;
    json_object_foreach(self->classes, input, names) {
        char *list = stw_document_show(names);
        stw_log(STW_LOG_INFO, "'%s' has %zu classes: %.*s", input, json_array_size(names),
                MOST_SHOWN, list);
        free(list);
    }
}

stw_status *stw_training_data_open(const stw_engine *engine, const stw_train_flags *flags,
                                   const stw_task *task, stw_training_data *out) {
    STW_TRY(stw_computation_for_training(engine, flags, &out->computation));
    STW_TRY(check_classes_flags(&out->computation, &flags->reading.classes));
    STW_TRY(stw_classes_read(flags->model, NULL, &out->classes));
    STW_TRY(stw_classes_add_flags(out->classes, &flags->reading.classes, false));
    STW_TRY(
        stw_pipeline_for_training(&out->computation, flags, task, out->classes, &out->pipeline));
    out->columns = stw_columns_of(&out->pipeline);
    log_data(out);
    return NULL;
}

void stw_training_data_close(stw_training_data *self) {
    stw_pipeline_close(&self->pipeline);
    json_decref(self->classes);
    json_decref(self->columns);
}
