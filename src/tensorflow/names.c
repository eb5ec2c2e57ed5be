/* Resolves the kinds of name that <steward/tensorflow.h> lists to endpoints. */
#include <stdlib.h>
#include <string.h>

#include "tensorflow/model.h"

stw_status *stw_tf_endpoint_of(stw_tf_model *model, TF_Output output, const char *name,
                               stw_tf_endpoint **out) {
    const intptr_t key[] = {(intptr_t)output.oper, output.index};
    if ((*out = stw_map_get(&model->endpoints, key, sizeof key))) return NULL;

    const char *op = TF_OperationName(output.oper);
    if (!name) name = output.index < 0 ? op : STW_TF_TEXT(&model->pool, "%s:%d", op, output.index);
    stw_tf_endpoint *endpoint = STW_TF_NEW(&model->pool, stw_tf_endpoint, 1);
    if (!name || !endpoint) return stw_out_of_memory();
    *endpoint = (stw_tf_endpoint){.base = {.name = name, .rank = -1}, .output = output};
    if (output.index >= 0)
        STW_TRY(stw_tf_describe(model->graph, output, &model->pool, &endpoint->base));
    *out = endpoint;
    return stw_map_put(&model->endpoints, key, sizeof key, endpoint);
}

/* What follows "signature/" in `name`, "" for the signature itself, or else NULL. */
static const char *key_within(const stw_signature *signature, const char *name) {
    size_t length = strlen(signature->name);
    if (strncmp(name, signature->name, length) != 0) return NULL;
    if (!name[length]) return "";
    return name[length] == '/' && name[length + 1] ? name + length + 1 : NULL;
}

static stw_tf_endpoint *find_key(const stw_tensor_info *keys, stw_tf_endpoint **endpoints,
                                 size_t count, const char *key) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(keys[i].name, key) == 0) return endpoints[i];
    return NULL;
}

static stw_tf_endpoint *find_in_signatures(stw_tf_model *model, const char *name, stw_role role) {
    stw_tf_endpoint *found = NULL;
    for (size_t i = 0; !found && i < model->signature_count; i++) {
        stw_tf_signature *signature = &model->signatures[i];
        const stw_signature *base = &signature->base;
        const char *key = key_within(base, name);
        if (!key) continue;
        if (!*key && role == STW_ROLE_TARGET) return &signature->whole;
        if (role != STW_ROLE_FEED)
            found = find_key(base->outputs, signature->outputs, base->output_count, key);
        if (!found) found = find_key(base->inputs, signature->inputs, base->input_count, key);
    }
    return found;
}

static stw_status *find_in_graph(stw_tf_model *model, const char *name, stw_role role,
                                 stw_tf_endpoint **out) {
    TF_Output output;
    STW_TRY(stw_tf_find(model->graph, name, &output));
    if (!output.oper) return NULL;
    int count = TF_OperationNumOutputs(output.oper);
    if (output.index >= count)
        return stw_status_format(STW_NOT_FOUND, "there is no '%s': that op has %d output%s", name,
                                 count, count == 1 ? "" : "s");
    if (output.index < 0 && count == 1) output.index = 0;
    if (output.index >= 0 || role == STW_ROLE_TARGET)
        return stw_tf_endpoint_of(model, output, NULL, out);
    if (count == 0)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "op '%s' has no output; run it as a target instead", name);
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "'%s' is ambiguous, as that op has %d outputs; name one, as in '%s:0'",
                             name, count, name);
}

/* Fails with the choices that the user has: the keys of the signature that `name` starts with, or
 * else the signatures. */
static stw_status *refuse_unknown(const stw_tf_model *model, const char *name, stw_role role) {
    const stw_signature *meant = NULL;
    for (size_t i = 0; i < model->signature_count; i++)
        if (key_within(&model->signatures[i].base, name)) meant = &model->signatures[i].base;

    bool is_feed = role == STW_ROLE_FEED;
    size_t count = model->signature_count;
    if (meant) count = is_feed ? meant->input_count : meant->output_count;
    stw_names choices = {0};
    stw_status *status = NULL;
    for (size_t i = 0; !status && i < count; i++)
        status = stw_names_add(&choices, meant ? (is_feed ? meant->inputs : meant->outputs)[i].name
                                               : model->signatures[i].base.name);
    char *list = NULL;
    if (!status) status = stw_names_join(&choices, &list);
    stw_names_free(&choices);
    if (status) return status;

    if (meant)
        status =
            stw_status_format(STW_NOT_FOUND, "there is no '%s'; the %s of '%s' are: %s", name,
                              is_feed ? "inputs" : "outputs", meant->name, count ? list : "none");
    else
        status = stw_status_format(STW_NOT_FOUND,
                                   "the model has no op, tensor or variable called '%s'%s%s", name,
                                   count ? "; its signatures are: " : "", list);
    free(list);
    return status;
}

static stw_status *check_role(const stw_tf_endpoint *endpoint, const char *name, stw_role role) {
    if (role == STW_ROLE_TARGET) return NULL;
    if (endpoint->procedure)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "op '%s' has no output; run it as a target instead", name);
    if (!endpoint->variable && (role == STW_ROLE_ASSIGN || role == STW_ROLE_FETCH_LAST))
        return stw_status_format(STW_INVALID_ARGUMENT, "'%s' is not a variable", name);
    if (endpoint->variable && endpoint->variable->is_resource && role == STW_ROLE_FEED)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "variable '%s' cannot be fed; set it with stw_run_assign()", name);
    return NULL;
}

stw_status *stw_tf_resolve(stw_tf_model *model, const char *name, stw_role role,
                           stw_tf_endpoint **out) {
    *out = find_in_signatures(model, name, role);
    if (!*out) STW_TRY(find_in_graph(model, name, role, out));
    if (!*out) *out = stw_map_get_text(&model->aliases, name);
    return *out ? check_role(*out, name, role) : refuse_unknown(model, name, role);
}

bool stw_tf_has_signature(const stw_tf_model *model, const char *name) {
    for (size_t i = 0; i < model->signature_count; i++)
        if (strcmp(model->signatures[i].base.name, name) == 0) return true;
    return false;
}

stw_status *stw_tf_add_signature_roots(const stw_tf_signature *signature, stw_tf_ops *ops) {
    if (signature->call) STW_TRY(stw_tf_ops_add(ops, signature->call));
    for (size_t i = 0; i < signature->base.output_count; i++)
        STW_TRY(stw_tf_ops_add(ops, signature->outputs[i]->output.oper));
    return NULL;
}

stw_status *stw_tf_add_roots(stw_tf_model *model, const char *name, stw_tf_ops *ops) {
    stw_tf_endpoint *endpoint;
    STW_TRY(stw_tf_resolve(model, name, STW_ROLE_TARGET, &endpoint));
    if (endpoint->output.oper) STW_TRY(stw_tf_ops_add(ops, endpoint->output.oper));
    return endpoint->signature ? stw_tf_add_signature_roots(endpoint->signature, ops) : NULL;
}
