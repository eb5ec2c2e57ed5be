#include "tensorflow/cluster/save_review.h"

#include <math.h>

#include <steward/bundle.h>
#include <steward/log.h>

#include "base/status.h"
#include "tensorflow/cluster/trainer.h"

static bool has_infinity(const stw_tensor *tensor) {
    size_t count = stw_tensor_count(tensor);
    bool found = false;
    if (stw_tensor_dtype(tensor) == STW_FLOAT32) { /* most of a model, so worth a tight loop */
        const float *values = stw_tensor_data(tensor);
        for (size_t i = 0; i < count; i++) found |= fabsf(values[i]) == INFINITY;
    } else {
        for (size_t i = 0; i < count; i++) found |= isinf(stw_tensor_number(tensor, i)) != 0;
    }
    return found;
}

static bool is_real(stw_dtype dtype) {
    return dtype == STW_FLOAT32 || dtype == STW_FLOAT64 || dtype == STW_FLOAT16 ||
           dtype == STW_BFLOAT16;
}

/* Gives the name of the first entry with an infinite value, or NULL. */
static stw_status *find_infinity(const stw_bundle *bundle, const char **out) {
    const stw_tensor_info *entry;
    for (size_t i = 0; !*out && (entry = stw_bundle_entry(bundle, i)); i++) {
        if (!is_real(entry->dtype)) continue;
        stw_tensor *value;
        STW_TRY(stw_bundle_read(bundle, entry->name, &value));
        if (has_infinity(value)) *out = entry->name;
        stw_tensor_destroy(value);
    }
    return NULL;
}

static stw_status *pause_and_check_workers(stw_trainer *chief, const char *infinite) {
    if (!chief->is_gate_closed && !chief->has_logged_infinity) {
        stw_log(STW_LOG_INFO, "'%s' is infinite, so the workers rest for the save", infinite);
        chief->has_logged_infinity = true;
    }
    STW_TRY(stw_chief_hold(chief));
    stw_session *raw = stw_context_session(chief->context);
    for (size_t part = 1; part < chief->cluster->trainer_count; part++) {
        int64_t state;
        STW_TRY(stw_control_read(raw, stw_control_state(part).text, &state));
        if (state != chief->generation) continue;
        return stw_nan_error("'%s' is infinite, and %s had a NaN loss", infinite,
                             chief->cluster->members[part].task.name);
    }
    return NULL;
}

stw_status *stw_review_save(const stw_tf_model *model, const char *prefix, bool *out_must_rewrite) {
    *out_must_rewrite = false;
    stw_trainer *chief = model->chief;
    if (!chief || !pthread_equal(chief->step_thread, pthread_self()) || !chief->context->raw ||
        !chief->context->life->safety.check_nan || chief->cluster->trainer_count == 1)
        return NULL;
    stw_bundle *bundle;
    STW_TRY(stw_bundle_open(prefix, &bundle));
    const char *infinite = NULL;
    stw_status *status = find_infinity(bundle, &infinite);
    *out_must_rewrite = infinite && !chief->is_gate_closed;
    if (infinite) status = pause_and_check_workers(chief, infinite);
    stw_bundle_close(bundle);
    return status;
}
