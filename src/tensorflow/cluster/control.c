#include "tensorflow/cluster/control.h"

#include <stdio.h>
#include <string.h>

static stw_control_name name_of(const char *kind, size_t part) {
    stw_control_name name;
    (void)snprintf(name.text, sizeof name.text, STW_CONTROL_PREFIX "%s_%zu", kind, part);
    return name;
}

stw_control_name stw_control_position(size_t part) {
    return name_of("position", part);
}

stw_control_name stw_control_state(size_t part) {
    return name_of("state", part);
}

stw_status *stw_control_add_variable(stw_tf_model *model, const stw_member *member,
                                     const char *name, bool counts_runs) {
    const char *device = STW_TF_TEXT(&model->pool, "%s/device:CPU:0", member->device);
    if (!device) return stw_out_of_memory();
    TF_OperationDescription *description = TF_NewOperation(model->graph, "VarHandleOp", name);
    TF_SetDevice(description, device);
    TF_SetAttrType(description, "dtype", TF_INT64);
    TF_SetAttrShape(description, "shape", NULL, 0);
    TF_SetAttrString(description, "shared_name", name, strlen(name));
    TF_Status *outcome = TF_NewStatus();
    TF_Operation *op = TF_FinishOperation(description, outcome);
    STW_TRY(stw_tf_status(outcome));
    STW_TRY(stw_tf_find_variables(model));

    /* Build the read and assign ops now: a server redoes device placement for the whole graph
     * whenever the graph grows. */
    stw_tf_variable *variable = stw_tf_variable_of(model, op);
    variable->counts_runs = counts_runs;
    STW_TRY(stw_tf_variable_read(model, variable, NULL, &(TF_Output){0}));
    return stw_tf_variable_prepare_assign(model, variable);
}

stw_status *stw_control_add(stw_tf_model *model) {
    const stw_cluster *cluster = model->cluster;
    const stw_member *holder = &cluster->holders[0];
    STW_TRY(stw_control_add_variable(model, holder, STW_GATE, false));
    STW_TRY(stw_control_add_variable(model, holder, STW_SHARED_STEP, true));
    for (size_t part = 0; part < cluster->trainer_count; part++) {
        bool is_own = part == (size_t)cluster->task.part;
        if (!is_own && cluster->task.role != STW_TASK_CHIEF) continue;
        STW_TRY(stw_control_add_variable(model, holder, stw_control_position(part).text, is_own));
        STW_TRY(stw_control_add_variable(model, holder, stw_control_state(part).text, false));
    }
    return NULL;
}

stw_status *stw_control_read(stw_session *raw, const char *name, int64_t *out) {
    stw_tensor *value;
    stw_status *status = stw_session_fetch(raw, name, &value);
    *out = status ? 0 : *(const int64_t *)stw_tensor_data(value);
    stw_tensor_destroy(value);
    return stw_status_ignore(status, STW_CODE_BIT(STW_FAILED_PRECONDITION));
}

stw_status *stw_control_write(stw_session *raw, const char *name, int64_t value) {
    stw_tensor *tensor;
    STW_TRY(stw_tensor_wrap(STW_INT64, 0, NULL, &value, NULL, NULL, &tensor));
    stw_run *run = stw_run_create();
    stw_run_assign(run, name, tensor);
    stw_status *status = stw_session_run(raw, run);
    stw_run_destroy(run);
    stw_tensor_destroy(tensor);
    return status;
}

int64_t stw_control_result(const stw_run *run, const char *name) {
    return *(const int64_t *)stw_tensor_data(stw_run_result(run, name));
}
