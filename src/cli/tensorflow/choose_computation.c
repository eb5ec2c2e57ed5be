#include "cli/tensorflow/choose_computation.h"

#include <steward/log.h>

#include "cli/memory.h"
#include "cli/tensorflow/build_computation.h"
#include "cli/tensorflow/feeds.h"
#include "cli/tensorflow/graph_check.h"

#define UNWEIGHTED "evaluate_unweighted"

static const char *list_signatures(const stw_engine *engine) {
    const char *list = NULL;
    const stw_signature *signature;
    for (size_t i = 0; (signature = stw_tensorflow_signature(engine, i)); i++)
        list = stw_cli_append(list, signature->name);
    return list ? list : "none";
}

/* Returns the op that trains, or NULL if a signature does. */
static const char *train_op(const stw_engine *engine, const stw_train_flags *flags) {
    if (flags->train_op || flags->signature) return flags->train_op;
    return stw_cli_find_signature(engine, "train") ? NULL
                                                   : stw_engine_collection(engine, STW_TRAIN_OP, 0);
}

static stw_status *choose_training(const stw_engine *engine, const stw_train_flags *flags,
                                   stw_computation *out) {
    const char *op = train_op(engine, flags);
    if (op) return stw_computation_from_graph(engine, op, flags, out);
    const char *name = flags->signature ? flags->signature : "train";
    const stw_signature *signature = stw_cli_find_signature(engine, name);
    if (signature) return stw_computation_from_signature(engine, signature, flags, out);
    return stw_status_format(STW_NOT_FOUND,
                             "'%s' has no training signature '%s' (its signatures: %s). Name one "
                             "with --signature, name a graph's op with --train-op, or export a "
                             "Keras model with steward_keras.export()",
                             flags->model, name, list_signatures(engine));
}

stw_status *stw_computation_for_training(const stw_engine *engine, const stw_train_flags *flags,
                                         stw_computation *out) {
    STW_TRY(choose_training(engine, flags, out));
    STW_TRY(stw_computation_add_feeds(engine, &flags->feeds, out));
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
    return stw_graph_check(engine, out);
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
        STW_TRY(stw_computation_from_graph(engine, NULL, flags, out));
    else if (signature)
        STW_TRY(stw_computation_from_signature(engine, signature, flags, out));
    else
        return stw_status_format(STW_NOT_FOUND,
                                 "'%s' has no evaluation signature '%s' (its signatures: %s). Name "
                                 "one with %s",
                                 flags->model, name, list_signatures(engine),
                                 flags->logdir ? "--eval-signature, or leave --eval-data out"
                                               : "--signature");
    STW_TRY(stw_computation_add_feeds(engine, &flags->eval_feeds, out));
    if (out->metric_count > 0) return stw_computation_add_elements(engine, out);
    return stw_status_format(STW_INVALID_ARGUMENT, "%s gives no scalar to measure%s", out->title,
                             out->target ? "" : ": name one with --loss or --metric");
}

stw_status *stw_computation_for_prediction(const stw_engine *engine, const stw_train_flags *flags,
                                           stw_computation *out) {
    const char *name = flags->eval_signature ? flags->eval_signature : "serving_default";
    const stw_signature *signature = stw_cli_find_signature(engine, name);
    if (signature)
        STW_TRY(stw_computation_from_outputs(signature, &flags->metrics, out));
    else if (!flags->eval_signature && flags->metrics.count > 0)
        STW_TRY(stw_computation_from_tensors(engine, &flags->metrics, out));
    else
        return stw_status_format(STW_NOT_FOUND,
                                 "'%s' has no signature '%s' (its signatures: %s). Name one with "
                                 "--signature, or name a graph's tensor with --output",
                                 flags->model, name, list_signatures(engine));
    return stw_computation_add_feeds(engine, &flags->eval_feeds, out);
}
