#include "cli/tensorflow/supply.h"

#include <string.h>

#include "cli/memory.h"

static const char *list_inputs(const stw_computation *computation) {
    const char *list = NULL;
    for (size_t i = 0; i < computation->input_count; i++) {
        const stw_tensor_info *info = &computation->inputs[i].info;
        char type[256];
        stw_tensor_info_describe(info, type, sizeof type);
        list = stw_cli_append(list, stw_cli_format("%s %s", info->name, type));
    }
    return list ? list : "none, as it reads its own";
}

static stw_status *match(const stw_computation *computation, const char *source,
                         stw_data_input *inputs) {
    const char *equals = strchr(source, '=');
    char *name = stw_cli_format("%.*s", (int)(equals - source), source);
    char *colon = strrchr(name, ':');
    if (colon && strcmp(colon, ":0") == 0) *colon = '\0'; /* a placeholder, by its tensor */

    const stw_port *port = stw_ports_find(computation->inputs, computation->input_count, name);
    if (!port)
        return stw_status_format(STW_NOT_FOUND, "%s has no input '%s' (its inputs: %s)",
                                 computation->title, name, list_inputs(computation));
    stw_data_input *input = &inputs[port - computation->inputs];
    if (input->source)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "input '%s' is given twice, as '%s' and '%s'", name, input->source,
                                 equals + 1);
    *input = (stw_data_input){port->info, equals + 1};
    return NULL;
}

static stw_status *open_sources(const stw_computation *computation, const stw_flag_list *sources,
                                const stw_batch_plan *plan, stw_supply *out) {
    size_t count = computation->input_count;
    stw_data_input *inputs = STW_CLI_NEW(stw_data_input, count);
    for (size_t i = 0; i < sources->count; i++)
        STW_TRY(match(computation, sources->items[i], inputs));
    for (size_t i = 0; i < count; i++) {
        const char *name = computation->inputs[i].info.name;
        if (!inputs[i].source)
            return stw_status_format(STW_INVALID_ARGUMENT,
                                     "input '%s' of %s is missing: add %s %s=FILE (its inputs: %s)",
                                     name, computation->title, sources->flag, name,
                                     list_inputs(computation));
    }
    if (count == 0) return NULL;
    STW_TRY(stw_dataset_open(inputs, count, &out->dataset));
    return stw_batcher_create(out->dataset, plan, &out->batcher);
}

stw_status *stw_supply_open(const stw_computation *computation, const stw_flag_list *sources,
                            const stw_batch_plan *plan, stw_supply *out) {
    return stw_status_annotate(open_sources(computation, sources, plan, out), "%s", sources->flag);
}

void stw_supply_close(stw_supply *supply) {
    stw_batcher_destroy(supply->batcher);
    stw_dataset_destroy(supply->dataset);
}
