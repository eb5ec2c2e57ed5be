/* For tests on the TensorFlow engine. Every call asserts that it worked. */
#ifndef STW_TEST_MODELS_H
#define STW_TEST_MODELS_H

#include <steward/session.h>
#include <steward/tensorflow.h>
#include <tensorflow/c/c_api.h>

#include "support/test.h"

/* Opens fixture(path). */
stw_engine *open_model(const char *path);

/* Takes the engine, which lives on in the raw session. Nothing is initialised. */
stw_session *open_session(stw_engine *engine);

/* Runs the engine's default init and local init ops. */
void initialize(stw_session *session);

/* The first element of a tensor. */
double fetch_number(stw_session *session, const char *name);

/* A tensor's elements as "1, 2.5" or "a, b", until the test ends. */
const char *tensor_text(const stw_tensor *tensor);
const char *fetch_text(stw_session *session, const char *name);

/* The caller owns these. */
stw_tensor *new_tensor(stw_dtype dtype, int rank, const int64_t *dims, const void *data);
stw_tensor *new_scalar(float value);

/* ---- Building a graph of float32 scalars ---- */

/* An op of one or two inputs; `second` may be {0}. */
TF_Output add_op(TF_Graph *graph, const char *type, const char *name, TF_Output first,
                 TF_Output second);
TF_Output add_constant(TF_Graph *graph, const char *name, float value);
TF_Output add_placeholder(TF_Graph *graph, const char *name, TF_DataType dtype);

/* `type` is "VarHandleOp" or "VariableV2". It has no initializer yet. */
TF_Output add_variable(TF_Graph *graph, const char *type, const char *name);
TF_Output add_read(TF_Graph *graph, const char *name, TF_Output variable);
void add_assign(TF_Graph *graph, const char *name, TF_Output variable, TF_Output value);

/* With the initializer "<name>/Assign". */
TF_Output add_initialized_variable(TF_Graph *graph, const char *type, const char *name,
                                   float value);

#endif
