/* `steward inspect` of a model: its signatures, placeholders and variables, as JSON. */
#include "cli/document.h"
#include "cli/tensorflow/jobs.h"

static json_t *describe_tensors(const stw_tensor_info *infos, size_t count) {
    json_t *out = json_array();
    for (size_t i = 0; i < count; i++) stw_document_add(out, stw_document_tensor_info(&infos[i]));
    return out;
}

static json_t *describe_signatures(const stw_engine *engine) {
    json_t *out = json_array();
    const stw_signature *it;
    for (size_t i = 0; (it = stw_tensorflow_signature(engine, i)); i++)
        stw_document_add(out, json_pack("{so so so}", "name", stw_document_text(it->name), "inputs",
                                        describe_tensors(it->inputs, it->input_count), "outputs",
                                        describe_tensors(it->outputs, it->output_count)));
    return out;
}

/* Lists none if the model has signatures, whose inputs have better names. */
static stw_status *describe_placeholders(const stw_engine *engine, json_t *out) {
    const stw_tensor_info *infos = NULL;
    size_t count = 0;
    if (!stw_tensorflow_signature(engine, 0))
        STW_TRY(stw_tensorflow_placeholders(engine, &infos, &count));
    stw_document_set(out, "placeholders", describe_tensors(infos, count));
    return NULL;
}

static stw_status *list_variables(const stw_engine *engine, json_t *out) {
    const stw_variable *variable;
    for (size_t i = 0; (variable = stw_engine_variable(engine, i)); i++) {
        const char *role;
        STW_TRY(stw_tensorflow_variable_role(engine, variable->key, &role));
        json_t *row = stw_document_add(out, stw_document_tensor_info(&variable->info));
        stw_document_set(row, "role", stw_document_text(role));
        stw_document_set(row, "key", stw_document_text(variable->key));
        stw_document_set(row, "device", stw_document_text(variable->device));
    }
    return NULL;
}

static stw_status *list_obstacles(const stw_engine *engine, json_t *out) {
    for (size_t i = 0;; i++) {
        const char *sentence;
        STW_TRY(stw_tensorflow_resume_obstacle(engine, i, &sentence));
        if (!sentence) return NULL;
        stw_document_add(out, stw_document_text(sentence));
    }
}

static stw_status *describe(const stw_engine *engine, json_t *out) {
    stw_document_set(out, "signatures", describe_signatures(engine));
    STW_TRY(describe_placeholders(engine, out));
    STW_TRY(list_variables(engine, stw_document_set(out, "variables", json_array())));
    stw_document_set(out, "train_op",
                     stw_document_text(stw_engine_collection(engine, STW_TRAIN_OP, 0)));
    stw_document_set(out, "global_step", stw_document_text(stw_engine_global_step(engine)));
    return list_obstacles(engine, stw_document_set(out, "resume_obstacles", json_array()));
}

stw_status *stw_cli_describe_model(const char *model, const char *tags, json_t *out) {
    stw_engine *engine;
    STW_TRY(stw_cli_open_model(model, tags, NULL, &engine));
    stw_status *status = describe(engine, out);
    stw_engine_destroy(engine);
    return status;
}
