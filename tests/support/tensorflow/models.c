#include "support/tensorflow/models.h"

#include <string.h>

#include "session/engine.h"
#include "tensorflow/convert.h"

stw_engine *open_model(const char *path) {
    stw_engine *engine;
    assert_ok(stw_tensorflow_open(fixture(path), NULL, &engine));
    return engine;
}

stw_session *open_session(stw_engine *engine) {
    stw_session *session;
    assert_ok(stw_session_create(engine, NULL, &session));
    stw_engine_destroy(engine);
    return session;
}

void initialize(stw_session *session) {
    static const stw_default_op ops[] = {STW_OP_INIT, STW_OP_LOCAL_INIT};
    for (size_t i = 0; i < STW_COUNT(ops); i++) {
        const char *name;
        assert_ok(stw_engine_default_op(stw_session_engine(session), ops[i], NULL, &name));
        assert_ok(stw_session_run_op(session, name));
    }
}

double fetch_number(stw_session *session, const char *name) {
    stw_tensor *tensor;
    assert_ok(stw_session_fetch(session, name, &tensor));
    double number = stw_tensor_number(tensor, 0);
    stw_tensor_destroy(tensor);
    return number;
}

const char *tensor_text(const stw_tensor *tensor) {
    assert_non_null(tensor);
    const stw_bytes *strings = stw_tensor_data(tensor);
    const char *all = "";
    for (size_t i = 0; i < stw_tensor_count(tensor); i++) {
        const char *comma = i ? ", " : "";
        all = stw_tensor_dtype(tensor) == STW_STRING
                  ? text("%s%s%.*s", all, comma, (int)strings[i].size, strings[i].data)
                  : text("%s%s%g", all, comma, stw_tensor_number(tensor, i));
    }
    return all;
}

const char *fetch_text(stw_session *session, const char *name) {
    stw_tensor *tensor;
    assert_ok(stw_session_fetch(session, name, &tensor));
    const char *all = tensor_text(tensor);
    stw_tensor_destroy(tensor);
    return all;
}

stw_tensor *new_tensor(stw_dtype dtype, int rank, const int64_t *dims, const void *data) {
    stw_tensor *view, *copy;
    assert_ok(stw_tensor_wrap(dtype, rank, dims, (void *)data, NULL, NULL, &view));
    assert_ok(stw_tensor_clone(view, &copy));
    stw_tensor_destroy(view);
    return copy;
}

stw_tensor *new_scalar(float value) {
    return new_tensor(STW_FLOAT32, 0, NULL, &value);
}

static TF_Output finish(TF_OperationDescription *description) {
    TF_Status *outcome = TF_NewStatus();
    TF_Operation *op = TF_FinishOperation(description, outcome);
    assert_ok(stw_tf_status(outcome));
    return (TF_Output){op, 0};
}

TF_Output add_op(TF_Graph *graph, const char *type, const char *name, TF_Output first,
                 TF_Output second) {
    TF_OperationDescription *op = TF_NewOperation(graph, type, name);
    TF_AddInput(op, first);
    if (second.oper) TF_AddInput(op, second);
    return finish(op);
}

TF_Output add_constant(TF_Graph *graph, const char *name, float value) {
    TF_Tensor *tensor = TF_AllocateTensor(TF_FLOAT, NULL, 0, sizeof value);
    memcpy(TF_TensorData(tensor), &value, sizeof value);
    TF_OperationDescription *op = TF_NewOperation(graph, "Const", name);
    TF_Status *outcome = TF_NewStatus();
    TF_SetAttrTensor(op, "value", tensor, outcome);
    TF_SetAttrType(op, "dtype", TF_FLOAT);
    TF_DeleteTensor(tensor);
    assert_ok(stw_tf_status(outcome));
    return finish(op);
}

TF_Output add_placeholder(TF_Graph *graph, const char *name, TF_DataType dtype) {
    TF_OperationDescription *op = TF_NewOperation(graph, "Placeholder", name);
    TF_SetAttrType(op, "dtype", dtype);
    return finish(op);
}

TF_Output add_variable(TF_Graph *graph, const char *type, const char *name) {
    TF_OperationDescription *op = TF_NewOperation(graph, type, name);
    TF_SetAttrType(op, "dtype", TF_FLOAT);
    TF_SetAttrShape(op, "shape", NULL, 0);
    TF_SetAttrString(op, "shared_name", name, strlen(name));
    return finish(op);
}

TF_Output add_read(TF_Graph *graph, const char *name, TF_Output variable) {
    if (!stw_tf_is(variable.oper, "VarHandleOp"))
        return add_op(graph, "Identity", name, variable, (TF_Output){0});
    TF_OperationDescription *op = TF_NewOperation(graph, "ReadVariableOp", name);
    TF_AddInput(op, variable);
    TF_SetAttrType(op, "dtype", TF_FLOAT);
    return finish(op);
}

void add_assign(TF_Graph *graph, const char *name, TF_Output variable, TF_Output value) {
    const char *type = stw_tf_is(variable.oper, "VarHandleOp") ? "AssignVariableOp" : "Assign";
    add_op(graph, type, name, variable, value);
}

TF_Output add_initialized_variable(TF_Graph *graph, const char *type, const char *name,
                                   float value) {
    TF_Output variable = add_variable(graph, type, name);
    add_assign(graph, text("%s/Assign", name), variable,
               add_constant(graph, text("%s/start", name), value));
    return variable;
}
