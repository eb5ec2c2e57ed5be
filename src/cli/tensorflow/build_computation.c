#include "cli/tensorflow/build_computation.h"

#include <string.h>

#include "cli/memory.h"

/* An output with more elements is taken for a prediction, and not for a metric. */
enum { MOST_ELEMENTS = 4096 };

static bool is_number(const stw_tensor_info *info) {
    return info->dtype != STW_STRING && stw_dtype_size(info->dtype) > 0;
}

/* Returns the number of elements: 1 for an unknown rank, and 0 if a dimension is unknown or there
 * are more than MOST_ELEMENTS. */
static size_t count_elements(const stw_tensor_info *info) {
    int64_t count = 1;
    for (int i = 0; i < info->rank; i++)
        if (info->dims[i] < 0 || info->dims[i] > MOST_ELEMENTS ||
            (count *= info->dims[i]) > MOST_ELEMENTS)
            return 0;
    return (size_t)count;
}

static void add_metric(stw_computation *self, const char *name, const char *tensor) {
    if (stw_ports_find(self->metrics, self->metric_count, name)) return;
    self->metrics[self->metric_count++] = (stw_port){.info.name = name, .tensor = tensor};
}

/* ---- Signatures ---- */

/* Returns the name of the output that is the loss. TensorFlow calls it "output_0" if the function
 * returns a bare tensor. */
static const char *loss_key(const stw_signature *signature, const stw_train_flags *flags) {
    if (flags->loss) return flags->loss;
    const stw_tensor_info *first = signature->outputs;
    bool is_bare = signature->output_count == 1 && strcmp(first->name, "output_0") == 0 &&
                   (first->dtype == STW_FLOAT32 || first->dtype == STW_FLOAT64) && first->rank == 0;
    return is_bare ? first->name : STW_LOSS;
}

/* Fills in the signature's inputs, and allocates room for a metric for each output. */
static void begin_signature(const stw_signature *signature, stw_computation *out) {
    *out = (stw_computation){.title = stw_cli_format("signature '%s'", signature->name),
                             .target = signature->name,
                             .is_signature = true,
                             .inputs = STW_CLI_NEW(stw_port, signature->input_count),
                             .input_count = signature->input_count,
                             .metrics = STW_CLI_NEW(stw_port, signature->output_count)};
    for (size_t i = 0; i < signature->input_count; i++) {
        const stw_tensor_info *input = &signature->inputs[i];
        out->inputs[i] =
            (stw_port){*input, .tensor = stw_cli_format("%s/%s", signature->name, input->name)};
    }
}

stw_status *stw_computation_from_signature(const stw_engine *engine, const stw_signature *signature,
                                           const stw_train_flags *flags, stw_computation *out) {
    if (flags->metrics.count > 0)
        return stw_status_format(STW_INVALID_ARGUMENT, "--metric goes with --train-op: all of a "
                                                       "signature's scalar outputs are followed");
    begin_signature(signature, out);
    const char *loss = loss_key(signature, flags);
    for (size_t i = 0; i < signature->output_count; i++) {
        const stw_tensor_info *output = &signature->outputs[i];
        const char *tensor = stw_cli_format("%s/%s", signature->name, output->name);
        if (!is_number(output)) continue;
        if (strcmp(output->name, loss) == 0)
            add_metric(out, STW_LOSS, tensor);
        else if (count_elements(output) > 0)
            add_metric(out, strcmp(output->name, STW_LOSS) == 0 ? "model_loss" : output->name,
                       tensor);
    }
    return stw_tensorflow_footprint(engine, &out->target, 1, &out->footprint);
}

stw_status *stw_computation_add_elements(const stw_engine *engine, stw_computation *self) {
    size_t whole_count = self->metric_count, *counts = STW_CLI_NEW(size_t, whole_count), total = 0;
    for (size_t i = 0; i < whole_count; i++) {
        const stw_tensor_info *info;
        STW_TRY(stw_engine_describe(engine, self->metrics[i].tensor, &info));
        total += counts[i] = count_elements(info) > 1 ? count_elements(info) : 0;
    }
    const stw_port *wholes = self->metrics;
    self->metrics = STW_CLI_NEW(stw_port, whole_count + total);
    memcpy(self->metrics, wholes, whole_count * sizeof *wholes);
    for (size_t i = 0; i < whole_count; i++)
        for (size_t j = 0; j < counts[i]; j++)
            self->metrics[self->metric_count++] =
                (stw_port){.info.name = stw_cli_format("%s/%zu", wholes[i].info.name, j),
                           .tensor = wholes[i].tensor,
                           .element = j + 1};
    return NULL;
}

stw_status *stw_computation_from_outputs(const stw_signature *signature,
                                         const stw_flag_list *picked, stw_computation *out) {
    begin_signature(signature, out);
    for (size_t i = 0; i < (picked->count ? picked->count : signature->output_count); i++) {
        const char *name = picked->count ? picked->items[i] : signature->outputs[i].name;
        size_t found = 0;
        while (found < signature->output_count && strcmp(signature->outputs[found].name, name) != 0)
            found++;
        if (found == signature->output_count)
            return stw_status_format(
                STW_NOT_FOUND, "--output: %s has no output '%s'; `steward inspect` lists them",
                out->title, name);
        add_metric(out, name, stw_cli_format("%s/%s", signature->name, name));
    }
    if (out->metric_count > 0) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT, "%s has no outputs", out->title);
}

/* ---- Bare graphs ---- */

static stw_status *add_tensor(const stw_engine *engine, const char *name, const char *tensor,
                              stw_computation *out) {
    const stw_tensor_info *info;
    STW_TRY(stw_engine_describe(engine, tensor, &info));
    if (!is_number(info))
        return stw_status_format(STW_INVALID_ARGUMENT, "'%s' is not a number, so it has no curve",
                                 tensor);
    add_metric(out, name, tensor);
    return NULL;
}

/* The inputs become the placeholders that the target and the metrics depend on. */
static stw_status *find_placeholders(const stw_engine *engine, stw_computation *out) {
    const char *op = out->target;
    const char **names = STW_CLI_NEW(const char *, out->metric_count + 1);
    for (size_t i = 0; i < out->metric_count; i++) names[i] = out->metrics[i].tensor;
    names[out->metric_count] = op;
    STW_TRY(
        stw_tensorflow_footprint(engine, names, out->metric_count + (op != NULL), &out->footprint));

    out->input_count = out->footprint.input_count;
    out->inputs = STW_CLI_NEW(stw_port, out->input_count);
    for (size_t i = 0; i < out->input_count; i++)
        out->inputs[i] =
            (stw_port){out->footprint.inputs[i], .tensor = out->footprint.inputs[i].name};
    return NULL;
}

stw_status *stw_computation_from_graph(const stw_engine *engine, const char *op,
                                       const stw_train_flags *flags, stw_computation *out) {
    const stw_flag_list *metrics = &flags->metrics;
    *out = (stw_computation){.title = op ? stw_cli_format("train op '%s'", op) : "the evaluation",
                             .target = op,
                             .metrics = STW_CLI_NEW(stw_port, metrics->count + 1)};
    const char *loss = flags->loss ? flags->loss : stw_engine_default_loss(engine);
    if (loss) STW_TRY(add_tensor(engine, STW_LOSS, loss, out));
    for (size_t i = 0; i < metrics->count; i++)
        STW_TRY(add_tensor(engine, metrics->items[i], metrics->items[i], out));
    return find_placeholders(engine, out);
}

stw_status *stw_computation_from_tensors(const stw_engine *engine, const stw_flag_list *picked,
                                         stw_computation *out) {
    *out = (stw_computation){.title = "the prediction",
                             .metrics = STW_CLI_NEW(stw_port, picked->count)};
    for (size_t i = 0; i < picked->count; i++) add_metric(out, picked->items[i], picked->items[i]);
    return find_placeholders(engine, out);
}
