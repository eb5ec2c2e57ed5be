#include "cli/tensorflow/sources.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include <steward/log.h>

#include "cli/memory.h"
#include "cli/tensorflow/classes.h"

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

static stw_status *find_input(const stw_computation *computation, const char *name, size_t *out) {
    const stw_port *port = stw_ports_find(computation->inputs, computation->input_count, name);
    if (!port)
        return stw_status_format(STW_NOT_FOUND, "%s has no input '%s' (its inputs: %s)",
                                 computation->title, name, list_inputs(computation));
    if (port->info.rank == 0)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "input '%s' is a single value, and has no rows: use %s %s=VALUE",
                                 name, computation->feed_flag, name);
    *out = (size_t)(port - computation->inputs);
    return NULL;
}

static stw_status *refuse_missing(const stw_computation *computation, const stw_tensor_info *input,
                                  const char *flag) {
    const char *rows = stw_cli_format("%s %s=FILE", flag, input->name);
    const char *constant = stw_cli_format("%s %s=VALUE", computation->feed_flag, input->name);
    const char *advice = input->rank > 0    ? rows
                         : input->rank == 0 ? constant
                                            : stw_cli_format("%s or %s", rows, constant);
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "input '%s' of %s is missing: add %s (its inputs: %s)", input->name,
                             computation->title, advice, list_inputs(computation));
}

static stw_status *match(const stw_computation *computation, const stw_flag_list *sources,
                         stw_data_input *inputs) {
    const char **lists = STW_CLI_NEW(const char *, computation->input_count * sources->count);
    for (size_t i = 0, at = 0; i < sources->count; i++) {
        STW_TRY(find_input(computation, stw_cli_input_name(sources->items[i]), &at));
        const char **list = &lists[at * sources->count];
        list[inputs[at].source_count++] = strchr(sources->items[i], '=') + 1;
        inputs[at].info = computation->inputs[at].info;
        inputs[at].sources = list;
    }
    for (size_t i = 0; i < computation->input_count; i++)
        if (!inputs[i].sources)
            return refuse_missing(computation, &computation->inputs[i].info, sources->flag);
    return NULL;
}

static bool has_number_for_name(const json_t *list) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name = json_string_value(json_array_get(list, i));
        if (isdigit((unsigned char)name[strspn(name, "+-.")])) return true;
    }
    return false;
}

/* An input with stored class names may also be given class indices, unless a name looks like a
 * number. Switches such inputs to plain numbers, and returns whether there were any. */
static bool allow_indices(stw_data_input *inputs, size_t count, const stw_data_flags *reading,
                          const json_t *classes) {
    bool has_changed = false;
    for (stw_data_input *input = inputs; input < inputs + count; input++) {
        const char *name = input->info.name;
        if (!input->has_classes || stw_classes_are_flagged(&reading->classes, name) ||
            has_number_for_name(json_object_get(classes, name)))
            continue;
        *input = (stw_data_input){input->info, input->sources, .source_count = input->source_count};
        has_changed = true;
    }
    return has_changed;
}

static stw_status *open_inputs(stw_data_input *inputs, size_t count, const stw_data_flags *reading,
                               json_t *classes, stw_dataset **out) {
    for (size_t i = 0; i < count; i++)
        if (json_object_get(classes, inputs[i].info.name) ||
            stw_classes_are_flagged(&reading->classes, inputs[i].info.name))
            stw_classes_apply(classes, &inputs[i]);
    stw_status *status = stw_dataset_open(inputs, count, &reading->options, out);
    if (status && allow_indices(inputs, count, reading, classes))
        stw_status_free(stw_dataset_open(inputs, count, &reading->options, out));
    if (!*out) return status;
    stw_status_free(status);
    for (size_t i = 0; i < count; i++) stw_classes_add_found(classes, inputs[i].info.name, *out, i);
    return NULL;
}

stw_status *stw_sources_open(const stw_computation *computation, const stw_flag_list *sources,
                             const stw_data_flags *reading, json_t *classes, stw_dataset **out) {
    *out = NULL;
    size_t count = computation->input_count;
    stw_data_input *inputs = STW_CLI_NEW(stw_data_input, count);
    stw_status *status = match(computation, sources, inputs);
    if (!status && count > 0) status = open_inputs(inputs, count, reading, classes, out);
    STW_TRY(stw_status_annotate(status, "%s", sources->flag));
    int64_t dropped = *out ? stw_dataset_file_rows(*out) - stw_dataset_rows(*out) : 0;
    if (dropped > 0)
        stw_log(STW_LOG_INFO, "%s: dropped %" PRId64 " of %" PRId64 " rows, which have gaps",
                sources->flag, dropped, stw_dataset_file_rows(*out));
    return NULL;
}
