#include "tensorflow/trained.h"

#include <string.h>

#include <steward/log.h>

#include "tensorflow/resume/resume.h"

stw_bytes stw_tf_find_state(const Stw__Note *note, const char *start) {
    for (size_t i = 0; i < note->n_state; i++) {
        const Stw__Note__State *state = note->state[i];
        if (strncmp(state->name, start, strlen(start)) == 0)
            return (stw_bytes){(const char *)state->value.data, state->value.len};
    }
    return (stw_bytes){"", 0};
}

stw_status *stw_tf_read_state(const char *prefix, const char *start, stw_buffer *out) {
    stw_checkpoint checkpoint;
    stw_status *status = stw_checkpoint_open(prefix, &checkpoint);
    if (!status) {
        stw_bytes state = stw_tf_find_state(checkpoint.note, start);
        status = stw_buffer_append(out, state.data, state.size);
    }
    stw_checkpoint_close(&checkpoint);
    return status;
}

stw_status *stw_tf_choose_weights(stw_tf_model *model, const stw_checkpoint *checkpoint,
                                  bool is_final, stw_keras_transfer *transfer, stw_tf_value **out) {
    *out = NULL;
    STW_TRY(stw_keras_transfer_open(model, checkpoint->bundle, transfer));
    if (!transfer->model || !transfer->source.is_from_exporter) return NULL;
    stw_keras_likeness likeness;
    bool is_averaged = false;
    STW_TRY(stw_tf_likeness(model, checkpoint, &likeness));
    STW_TRY(stw_keras_match_all(transfer, likeness, STW_KERAS_WEIGHTS));
    if (is_final) STW_TRY(stw_keras_take_averages(transfer, &is_averaged));
    if (is_averaged) stw_log(STW_LOG_INFO, "taking the optimizer's averages for the weights");
    return stw_keras_values(transfer, out);
}

stw_status *stw_tf_use_averages(stw_session *session, const char *prefix) {
    stw_tf_model *model;
    STW_TRY(stw_tf_model_of(stw_session_engine(session), &model));
    stw_checkpoint checkpoint;
    stw_keras_transfer transfer = {0};
    stw_tf_value *values = NULL;
    stw_status *status = stw_checkpoint_open(prefix, &checkpoint);
    if (!status) status = stw_tf_choose_weights(model, &checkpoint, true, &transfer, &values);
    if (!status && values) status = stw_keras_assign(&transfer, values, session);
    stw_keras_transfer_close(&transfer);
    stw_checkpoint_close(&checkpoint);
    return status;
}
