#include "cli/tensorflow/graph_check.h"

#include <string.h>

#include <steward/log.h>

static bool writes(const stw_footprint *footprint, const char *variable) {
    for (size_t i = 0; i < footprint->written_count; i++)
        if (strcmp(footprint->written[i].name, variable) == 0) return true;
    return false;
}

/* Batch normalisation updates its statistics in such ops. */
static stw_status *check_update_ops(const stw_engine *engine, const stw_computation *training) {
    const char *op;
    for (size_t i = 0; (op = stw_engine_collection(engine, "update_ops", i)); i++) {
        stw_footprint update;
        STW_TRY(stw_tensorflow_footprint(engine, &op, 1, &update));
        for (size_t j = 0; j < update.written_count; j++) {
            if (writes(&training->footprint, update.written[j].name)) continue;
            stw_log(STW_LOG_WARNING,
                    "%s leaves out the graph's update ops, so '%s' never changes; name an op that "
                    "groups them with --train-op",
                    training->title, update.written[j].name);
            return NULL;
        }
    }
    return NULL;
}

static bool is_fed(const stw_computation *training, const char *name) {
    for (size_t i = 0; i < training->feed_count; i++)
        if (strcmp(training->feeds[i].port.info.name, name) == 0) return true;
    return stw_ports_find(training->inputs, training->input_count, name);
}

/* A boolean with a default is usually the switch between training and inference. */
static stw_status *check_switches(const stw_engine *engine, const stw_computation *training) {
    const stw_tensor_info *placeholders;
    size_t count;
    STW_TRY(stw_tensorflow_placeholders(engine, &placeholders, &count));
    for (size_t i = 0; i < count; i++) {
        const char *name = placeholders[i].name;
        if (placeholders[i].dtype != STW_BOOL || is_fed(training, name)) continue;
        stw_footprint own;
        STW_TRY(stw_tensorflow_footprint(engine, &name, 1, &own));
        if (own.input_count == 0)
            stw_log(STW_LOG_WARNING,
                    "'%s' is not fed, and keeps its default; if it switches training on, add "
                    "--feed %s=true",
                    name, name);
    }
    return NULL;
}

stw_status *stw_graph_check(const stw_engine *engine, const stw_computation *training) {
    if (training->is_signature) return NULL;
    const stw_port *loss = stw_ports_find(training->metrics, training->metric_count, STW_LOSS);
    if (loss) stw_log(STW_LOG_INFO, "using %s, with the loss '%s'", training->title, loss->tensor);
    STW_TRY(check_update_ops(engine, training));
    return check_switches(engine, training);
}
