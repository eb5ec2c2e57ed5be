#include "cli/tensorflow/computation.h"

#include <string.h>

#include "cli/memory.h"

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
