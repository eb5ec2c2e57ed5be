#include "cli/tensorflow/computation.h"

#include <string.h>

#include <steward/log.h>

#include "cli/memory.h"
#include "cli/tensorflow/feeds.h"

#define UNWEIGHTED "evaluate_unweighted"

/* An output with more is taken for a result of the model, and not for a metric. */
enum { MOST_ELEMENTS = 4096 };

const char *stw_cli_input_name(const char *pair) {
    char *name = stw_cli_format("%.*s", (int)strcspn(pair, "="), pair);
    char *colon = strrchr(name, ':');
    if (colon && strcmp(colon, ":0") == 0) *colon = '\0';
    return name;
}

const stw_signature *stw_cli_find_signature(const stw_engine *engine, const char *name) {
    const stw_signature *signature;
    for (size_t i = 0; (signature = stw_tensorflow_signature(engine, i)); i++)
        if (strcmp(signature->name, name) == 0) break;
    return signature;
}

const stw_port *stw_ports_find(const stw_port *ports, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(ports[i].info.name, name) == 0) return &ports[i];
    return NULL;
}

static bool is_number(const stw_tensor_info *info) {
    return info->dtype != STW_STRING && stw_dtype_size(info->dtype) > 0;
}

/* 1 for an unknown rank, and 0 if it has too many to follow or its shape is open. */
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

static const char *list_signatures(const stw_engine *engine) {
    const char *list = NULL;
    const stw_signature *signature;
    for (size_t i = 0; (signature = stw_tensorflow_signature(engine, i)); i++)
        list = stw_cli_append(list, signature->name);
    return list ? list : "none";
}

/* A function that returns a bare tensor gets the key "output_0". */
static const char *loss_key(const stw_signature *signature, const stw_train_flags *flags) {
    if (flags->loss) return flags->loss;
    const stw_tensor_info *first = signature->outputs;
    bool is_bare = signature->output_count == 1 && strcmp(first->name, "output_0") == 0 &&
                   (first->dtype == STW_FLOAT32 || first->dtype == STW_FLOAT64) && first->rank == 0;
    return is_bare ? first->name : STW_LOSS;
}

/* With its inputs, and room for its outputs. */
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

static stw_status *from_signature(const stw_engine *engine, const stw_signature *signature,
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

/* Such as the score of each class. Training has too many steps for a curve of each. */
static stw_status *add_elements(const stw_engine *engine, stw_computation *self) {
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

/* Makes those that the target and the metrics need the inputs. */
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

static stw_status *from_graph(const stw_engine *engine, const char *op,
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

/* ---- Constants ---- */

/* A bare graph's placeholder with a default is no input, but may be fed all the same. */
static stw_status *take_port(const stw_engine *engine, stw_computation *computation,
                             const char *name, stw_port *out) {
    stw_port *inputs = computation->inputs;
    const stw_port *input = stw_ports_find(inputs, computation->input_count, name);
    if (input) {
        size_t index = (size_t)(input - inputs);
        *out = *input;
        memmove(&inputs[index], &inputs[index + 1],
                (--computation->input_count - index) * sizeof *inputs);
        return NULL;
    }
    const stw_tensor_info *all;
    size_t count;
    STW_TRY(stw_tensorflow_placeholders(engine, &all, &count));
    for (size_t i = 0; !computation->is_signature && i < count; i++) {
        if (strcmp(all[i].name, name) != 0) continue;
        *out = (stw_port){.info = all[i], .tensor = name};
        return NULL;
    }
    return stw_status_format(STW_NOT_FOUND, "%s has no input '%s'; `steward inspect` lists them",
                             computation->title, name);
}

static stw_status *add_feed(const stw_engine *engine, const char *text,
                            stw_computation *computation) {
    const char *name = stw_cli_input_name(text);
    for (size_t i = 0; i < computation->feed_count; i++)
        if (strcmp(computation->feeds[i].port.info.name, name) == 0)
            return stw_status_format(STW_INVALID_ARGUMENT, "'%s' is given twice", name);
    stw_feed *feed = &computation->feeds[computation->feed_count++];
    STW_TRY(take_port(engine, computation, name, &feed->port));
    return stw_feed_parse(&feed->port.info, strchr(text, '=') + 1, &feed->value, &feed->text);
}

/* Gives the computation its constants, and takes the inputs that they feed off its list. */
static stw_status *add_feeds(const stw_engine *engine, const stw_flag_list *texts,
                             stw_computation *computation) {
    computation->feeds = STW_CLI_NEW(stw_feed, texts->count);
    computation->feed_flag = texts->flag;
    for (size_t i = 0; i < texts->count; i++)
        STW_TRY(
            stw_status_annotate(add_feed(engine, texts->items[i], computation), "%s", texts->flag));
    return NULL;
}

/* ---- Choosing ---- */

/* NULL if a signature is to train. */
static const char *train_op(const stw_engine *engine, const stw_train_flags *flags) {
    if (flags->train_op || flags->signature) return flags->train_op;
    return stw_cli_find_signature(engine, "train") ? NULL
                                                   : stw_engine_collection(engine, STW_TRAIN_OP, 0);
}

static stw_status *choose_training(const stw_engine *engine, const stw_train_flags *flags,
                                   stw_computation *out) {
    const char *op = train_op(engine, flags);
    if (op) return from_graph(engine, op, flags, out);
    const char *name = flags->signature ? flags->signature : "train";
    const stw_signature *signature = stw_cli_find_signature(engine, name);
    if (signature) return from_signature(engine, signature, flags, out);
    return stw_status_format(STW_NOT_FOUND,
                             "'%s' has no training signature '%s' (its signatures: %s). Name one "
                             "with --signature, name a graph's op with --train-op, or export a "
                             "Keras model with steward_keras.export()",
                             flags->model, name, list_signatures(engine));
}

stw_status *stw_computation_for_training(const stw_engine *engine, const stw_train_flags *flags,
                                         stw_computation *out) {
    STW_TRY(choose_training(engine, flags, out));
    STW_TRY(add_feeds(engine, &flags->feeds, out));
    bool has_loss = stw_ports_find(out->metrics, out->metric_count, STW_LOSS);
    if (flags->loss && !has_loss)
        return stw_status_format(
            STW_NOT_FOUND,
            "--loss: %s has no numeric output '%s'; `steward inspect` lists its outputs",
            out->title, flags->loss);
    if (!has_loss)
        stw_log(STW_LOG_WARNING,
                "%s has no evident loss, so only a save can notice NaN; name one with --loss",
                out->title);
    if (out->footprint.written_count == 0)
        stw_log(STW_LOG_WARNING, "%s changes no variable, so it may train nothing", out->title);
    return NULL;
}

/* A Keras model that trains with sample weights may be evaluated with or without. */
static const char *evaluation_signature(const stw_engine *engine, const stw_train_flags *flags,
                                        bool has_weights) {
    if (flags->eval_signature) return flags->eval_signature;
    return !has_weights && stw_cli_find_signature(engine, UNWEIGHTED) ? UNWEIGHTED : "evaluate";
}

stw_status *stw_computation_for_evaluation(const stw_engine *engine, const stw_train_flags *flags,
                                           bool has_weights, stw_computation *out) {
    const char *name = evaluation_signature(engine, flags, has_weights);
    const stw_signature *signature = stw_cli_find_signature(engine, name);
    if (!flags->eval_signature && (train_op(engine, flags) || !stw_tensorflow_signature(engine, 0)))
        STW_TRY(from_graph(engine, NULL, flags, out));
    else if (signature)
        STW_TRY(from_signature(engine, signature, flags, out));
    else
        return stw_status_format(STW_NOT_FOUND,
                                 "'%s' has no evaluation signature '%s' (its signatures: %s). Name "
                                 "one with %s",
                                 flags->model, name, list_signatures(engine),
                                 flags->logdir ? "--eval-signature, or leave --eval-data out"
                                               : "--signature");
    STW_TRY(add_feeds(engine, &flags->eval_feeds, out));
    if (out->metric_count > 0) return add_elements(engine, out);
    return stw_status_format(STW_INVALID_ARGUMENT, "%s gives no scalar to measure%s", out->title,
                             out->target ? "" : ": name one with --loss or --metric");
}

static stw_status *pick_outputs(const stw_signature *signature, const stw_flag_list *picked,
                                stw_computation *out) {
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

static stw_status *pick_tensors(const stw_engine *engine, const stw_flag_list *picked,
                                stw_computation *out) {
    *out = (stw_computation){.title = "the prediction",
                             .metrics = STW_CLI_NEW(stw_port, picked->count)};
    for (size_t i = 0; i < picked->count; i++) add_metric(out, picked->items[i], picked->items[i]);
    return find_placeholders(engine, out);
}

stw_status *stw_computation_for_prediction(const stw_engine *engine, const stw_train_flags *flags,
                                           stw_computation *out) {
    const char *name = flags->eval_signature ? flags->eval_signature : "serving_default";
    const stw_signature *signature = stw_cli_find_signature(engine, name);
    if (signature)
        STW_TRY(pick_outputs(signature, &flags->metrics, out));
    else if (!flags->eval_signature && flags->metrics.count > 0)
        STW_TRY(pick_tensors(engine, &flags->metrics, out));
    else
        return stw_status_format(STW_NOT_FOUND,
                                 "'%s' has no signature '%s' (its signatures: %s). Name one with "
                                 "--signature, or name a graph's tensor with --output",
                                 flags->model, name, list_signatures(engine));
    return add_feeds(engine, &flags->eval_feeds, out);
}

/* ---- Running ---- */

void stw_computation_prepare(const stw_computation *self, const stw_tensor *const *inputs,
                             stw_run *run) {
    stw_run_clear(run);
    for (size_t i = 0; i < self->input_count; i++)
        stw_run_feed(run, self->inputs[i].tensor, inputs[i]);
    for (size_t i = 0; i < self->feed_count; i++)
        stw_run_feed(run, self->feeds[i].port.tensor, self->feeds[i].value);
    for (size_t i = 0; i < self->metric_count && !self->metrics[i].element; i++)
        stw_run_fetch(run, self->metrics[i].tensor);
    if (self->target) stw_run_target(run, self->target);
}

double stw_computation_result(const stw_computation *self, const stw_run *run, size_t metric) {
    const stw_tensor *result = stw_run_result(run, self->metrics[metric].tensor);
    if (self->metrics[metric].element)
        return stw_tensor_number(result, self->metrics[metric].element - 1);
    size_t count = stw_tensor_count(result);
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += stw_tensor_number(result, i);
    return sum / (double)count;
}
