/* Each device is a process in the trace. Its ops are spread over as few threads, or lanes, as keep
 * them from overlapping. Times are in microseconds. */
#include "summary/trace.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/proto.h"
#include "run_metadata.pb-c.h"
#include "summary/utf8.h"

enum { ALLOCATORS_PID = 0 };

typedef struct place {
    int pid;
    int lane;
    json_int_t time;
} place;

typedef struct op {
    Stw__NodeExecStats *stats;
    place start;
    json_int_t end;
} op;

typedef struct tensor {
    char *name; /* as an input list has it: "node" or "node:1" */
    const op *producer;
    const char *allocator;
    json_int_t bytes;
    json_int_t last_use;
} tensor;

typedef struct trace {
    bool show_dataflow;
    STW_ARRAY(op) ops;
    STW_ARRAY(tensor) tensors;
    json_t *tensor_indexes; /* by name */
    json_int_t arrows;
    stw_buffer *out;
    const char *separator;
} trace;

/* ---- Output ---- */

static int append_json(const char *text, size_t size, void *out) {
    stw_status *status = stw_buffer_append(out, text, size);
    int result = status ? -1 : 0;
    stw_status_free(status);
    return result;
}

static stw_status *append_text(stw_buffer *out, const char *text) {
    return stw_buffer_append(out, text, strlen(text));
}

/* Takes `event`, which is NULL if it could not be built, and writes it with the common fields. */
static stw_status *emit(trace *t, const char *phase, const char *category, const char *name,
                        place at, json_t *event) {
    json_t *common = json_pack("{ss ss ss si si sI}", "ph", phase, "cat", category, "name", name,
                               "pid", at.pid, "tid", at.lane, "ts", at.time);
    stw_status *status = append_text(t->out, t->separator);
    t->separator = ",\n";
    if (!status && (json_object_update(common, event) != 0 ||
                    json_dump_callback(common, append_json, t->out, JSON_COMPACT) != 0))
        status = stw_out_of_memory();
    json_decref(common);
    json_decref(event);
    return status;
}

static stw_status *name_process(trace *t, int pid, const char *name, const char *role) {
    return emit(t, "M", "__metadata", "process_name", (place){.pid = pid},
                json_pack("{s{ss+}}", "args", "name", name, role));
}

/* ---- Collecting ops and tensors ---- */

/* Clamps an untrusted number, so that the sum of two cannot overflow. */
static json_int_t bounded(int64_t number) {
    return MIN(MAX(number, 0), INT64_MAX / 2);
}

static int compare(json_int_t a, json_int_t b) {
    return (a > b) - (a < b);
}

static int by_start(const void *a, const void *b) {
    return compare((*(Stw__NodeExecStats *const *)a)->all_start_micros,
                   (*(Stw__NodeExecStats *const *)b)->all_start_micros);
}

static stw_status *add_ops(trace *t, Stw__DeviceStepStats *device, int pid) {
    size_t count = device->n_node_stats;
    if (count == 0) return NULL;
    STW_TRY(STW_RESERVE(&t->ops, count));
    json_int_t *busy_until = calloc(count, sizeof *busy_until); /* by lane */
    if (!busy_until) return stw_out_of_memory();
    qsort(device->node_stats, count, sizeof(Stw__NodeExecStats *), by_start);
    for (size_t i = 0; i < count; i++) {
        Stw__NodeExecStats *stats = device->node_stats[i];
        stw_utf8_repair(stats->node_name);
        stw_utf8_repair(stats->timeline_label);
        place start = {pid, 0, bounded(stats->all_start_micros)};
        while (busy_until[start.lane] > start.time) start.lane++;
        busy_until[start.lane] = start.time + bounded(stats->all_end_rel_micros);
        t->ops.items[t->ops.count++] = (op){stats, start, busy_until[start.lane]};
    }
    free(busy_until);
    return NULL;
}

static stw_status *add_tensor(trace *t, const op *producer,
                              const Stw__NodeExecStats__Output *output) {
    STW_TRY(STW_RESERVE(&t->tensors, 1));
    const char *node = producer->stats->node_name;
    char *name = output->slot ? stw_format("%s:%d", node, output->slot) : strdup(node);
    if (!name) return stw_out_of_memory();
    json_t *index = json_integer((json_int_t)t->tensors.count);
    tensor *made = &t->tensors.items[t->tensors.count++];
    *made = (tensor){name, producer, "", 0, producer->end};

    const Stw__NodeExecStats__Description *about = output->tensor_description;
    if (about && about->allocation_description) {
        stw_utf8_repair(about->allocation_description->allocator_name);
        made->allocator = about->allocation_description->allocator_name;
        made->bytes = about->allocation_description->requested_bytes;
    }
    return json_object_set_new(t->tensor_indexes, name, index) == 0 ? NULL : stw_out_of_memory();
}

/* ---- Ops ---- */

/* An input from another device is named after its source, with "/_N" added. */
static tensor *find_tensor(const trace *t, const char *input) {
    const json_t *index = json_object_get(t->tensor_indexes, input);
    const char *slash = strrchr(input, '/');
    if (!index && slash && slash[1] == '_')
        index = json_object_getn(t->tensor_indexes, input, (size_t)(slash - input));
    return index ? &t->tensors.items[json_integer_value(index)] : NULL;
}

static stw_status *use_input(trace *t, const op *consumer, const char *input) {
    tensor *used = find_tensor(t, input);
    if (!used) return NULL;
    used->last_use = MAX(used->last_use, consumer->end);

    place from = used->producer->start;
    from.time = used->producer->end;
    place to = consumer->start;
    bool along_a_lane = from.pid == to.pid && from.lane == to.lane; /* these only clutter */
    if (!t->show_dataflow || along_a_lane) return NULL;
    t->arrows++;
    STW_TRY(emit(t, "s", "DataFlow", used->name, from, json_pack("{sI}", "id", t->arrows)));
    return emit(t, "t", "DataFlow", used->name, to, json_pack("{sI}", "id", t->arrows));
}

/* Splits a label of the form "name = Type(input, input)", and returns the type. A GPU kernel has no
 * label, and is named "name:Type" instead. */
static const char *split_label(Stw__NodeExecStats *stats, char **out_inputs) {
    char *type = strstr(stats->timeline_label, " = ");
    char *inputs = type ? strchr(type, '(') : NULL;
    *out_inputs = "";
    if (!inputs) {
        const char *colon = strrchr(stats->node_name, ':');
        return colon ? colon + 1 : stats->node_name;
    }
    *inputs = '\0';
    *out_inputs = inputs + 1;
    return type + strlen(" = ");
}

static stw_status *show_op(trace *t, const op *shown) {
    char *inputs;
    const char *type = split_label(shown->stats, &inputs);
    STW_TRY(emit(t, "X", "Op", type, shown->start,
                 json_pack("{sI s{ss ss ss%}}", "dur", shown->end - shown->start.time, "args",
                           "name", shown->stats->node_name, "op", type, "inputs", inputs,
                           strcspn(inputs, ")"))));
    if (!*inputs) return NULL;
    for (const char *input; (input = strsep(&inputs, ", )"));)
        if (*input) STW_TRY(use_input(t, shown, input));
    return NULL;
}

/* ---- Memory ---- */

typedef struct change {
    const char *allocator;
    json_int_t time;
    json_int_t bytes;
} change;

static int by_allocator_and_time(const void *first, const void *second) {
    const change *a = first;
    const change *b = second;
    int order = strcmp(a->allocator, b->allocator);
    if (order == 0) order = compare(a->time, b->time);
    return order ? order : compare(b->bytes, a->bytes); /* so that no total dips below zero */
}

static stw_status *show_lifetime(trace *t, const tensor *shown, json_int_t id) {
    place at = shown->producer->start;
    at.pid++;
    STW_TRY(emit(t, "N", "Tensor", shown->name, at, json_pack("{sI}", "id", id)));
    STW_TRY(emit(t, "O", "Tensor", shown->name, at,
                 json_pack("{sI s{s{ss sI}}}", "id", id, "args", "snapshot", "allocator",
                           shown->allocator, "bytes", shown->bytes)));
    at.time = shown->last_use;
    return emit(t, "D", "Tensor", shown->name, at, json_pack("{sI}", "id", id));
}

static stw_status *show_totals(trace *t, change *changes, size_t count) {
    qsort(changes, count, sizeof *changes, by_allocator_and_time);
    uint64_t total = 0; /* it is back at zero after each allocator's last change */
    for (const change *next = changes; next < changes + count; next++) {
        if (next->bytes == 0) continue;
        total += (uint64_t)next->bytes;
        STW_TRY(emit(t, "C", "Memory", next->allocator, (place){ALLOCATORS_PID, 0, next->time},
                     json_pack("{s{sI}}", "args", next->allocator, (json_int_t)total)));
    }
    return NULL;
}

static stw_status *show_tensors(trace *t) {
    if (t->tensors.count == 0) return NULL;
    change *changes = calloc(t->tensors.count, 2 * sizeof *changes);
    if (!changes) return stw_out_of_memory();
    stw_status *status = name_process(t, ALLOCATORS_PID, "Allocators", "");
    for (size_t i = 0; !status && i < t->tensors.count; i++) {
        const tensor *next = &t->tensors.items[i];
        json_int_t bytes = bounded(next->bytes);
        changes[2 * i] = (change){next->allocator, next->producer->start.time, bytes};
        changes[2 * i + 1] = (change){next->allocator, next->last_use, -bytes};
        status = show_lifetime(t, next, (json_int_t)i);
    }
    if (!status) status = show_totals(t, changes, 2 * t->tensors.count);
    free(changes);
    return status;
}

static stw_status *show_step(trace *t, const Stw__StepStats *step, bool show_memory) {
    if (!t->tensor_indexes) return stw_out_of_memory();
    STW_TRY(append_text(t->out, "{\"traceEvents\":["));
    for (size_t i = 0; step && i < step->n_dev_stats; i++) {
        Stw__DeviceStepStats *device = step->dev_stats[i];
        int pid = 2 * (int)i + 1; /* pid + 1 is for the device's tensors */
        stw_utf8_repair(device->device);
        STW_TRY(name_process(t, pid, device->device, " Compute"));
        if (show_memory) STW_TRY(name_process(t, pid + 1, device->device, " Tensors"));
        STW_TRY(add_ops(t, device, pid));
    }
    for (size_t i = 0; i < t->ops.count; i++) {
        const op *producer = &t->ops.items[i];
        for (size_t j = 0; j < producer->stats->n_output; j++)
            STW_TRY(add_tensor(t, producer, producer->stats->output[j]));
    }
    for (size_t i = 0; i < t->ops.count; i++) STW_TRY(show_op(t, &t->ops.items[i]));
    if (show_memory) STW_TRY(show_tensors(t));
    return append_text(t->out, "\n]}\n");
}

stw_status *stw_chrome_trace(const void *run_metadata, size_t size, bool show_dataflow,
                             bool show_memory, stw_buffer *out) {
    Stw__RunMetadata *message = stw__run_metadata__unpack(NULL, size, run_metadata);
    if (!message)
        return stw_status_format(STW_INVALID_ARGUMENT, "%zu bytes are not a RunMetadata", size);
    trace t = {.show_dataflow = show_dataflow,
               .tensor_indexes = json_object(),
               .out = out,
               .separator = "\n"};
    stw_status *status = show_step(&t, message->step_stats, show_memory);
    for (size_t i = 0; i < t.tensors.count; i++) free(t.tensors.items[i].name);
    free(t.tensors.items);
    free(t.ops.items);
    json_decref(t.tensor_indexes);
    stw_proto_free(message);
    return status;
}
