#include "session/merged_run.h"

#include <stdlib.h>

void stw_merged_run_clear(stw_merged_run *merged) {
    stw_call_drop_results(&merged->run.call);
    merged->run.call = (stw_call){.bindings = merged->run.call.bindings};
    merged->run.options = (stw_run_options)STW_RUN_OPTIONS_INIT;
    merged->parts.count = 0;
    merged->serialized_options.count = 0;
}

void stw_merged_run_free(stw_merged_run *merged) {
    stw_call_drop_results(&merged->run.call);
    free(merged->run.call.bindings);
    free(merged->parts.items);
    stw_buffer_free(&merged->serialized_options);
}

#define RAISE_TO(field, value) ((field) = (field) > (value) ? (field) : (value))

/* Serialized options are concatenated, which merges them as protobuf messages and keeps all of
 * their debug watches. */
static stw_status *merge_options(stw_merged_run *merged, const stw_run_options *more) {
    stw_run_options *options = &merged->run.options;
    if (!merged->run.call.options) options->inter_op_thread_pool = more->inter_op_thread_pool;
    RAISE_TO(options->inter_op_thread_pool, more->inter_op_thread_pool);
    RAISE_TO(options->trace_level, more->trace_level);
    RAISE_TO(options->timeout_ms, more->timeout_ms);
    options->output_partition_graphs |= more->output_partition_graphs;
    options->report_tensor_allocations_upon_oom |= more->report_tensor_allocations_upon_oom;
    STW_TRY(
        stw_buffer_append(&merged->serialized_options, more->serialized, more->serialized_size));
    options->serialized = merged->serialized_options.items;
    options->serialized_size = merged->serialized_options.count;
    merged->run.call.options = options;
    return NULL;
}

static stw_status *check_feed(const stw_merged_run *merged, size_t before, const char *name,
                              const stw_endpoint *endpoint) {
    for (size_t i = 0; i < before; i++) {
        const stw_binding *earlier = &merged->run.call.bindings[i];
        if (earlier->role != STW_ROLE_FEED || earlier->endpoint != endpoint) continue;
        bool is_programs = i < merged->parts.items[0]->call.count;
        return stw_status_format(STW_FAILED_PRECONDITION, "Same tensor is fed by %s: '%s'",
                                 is_programs ? "a SessionRunHook and user" : "two hooks", name);
    }
    return NULL;
}

stw_status *stw_merged_run_add(stw_merged_run *merged, stw_run *part) {
    stw_call *call = &merged->run.call;
    STW_TRY(STW_RESERVE(&merged->parts, 1));
    STW_TRY(stw_reserve(&call->bindings, &merged->run.capacity, call->count, part->call.count,
                        sizeof *call->bindings));
    size_t before = call->count;
    for (size_t i = 0; i < part->call.count; i++) {
        const stw_binding *binding = &part->call.bindings[i];
        if (binding->role == STW_ROLE_FEED)
            STW_TRY(check_feed(merged, before, part->names[i], binding->endpoint));
        call->bindings[call->count++] = *binding;
    }
    merged->parts.items[merged->parts.count++] = part;
    return part->call.options ? merge_options(merged, part->call.options) : NULL;
}

void stw_merged_run_distribute_results(stw_merged_run *merged) {
    stw_call *call = &merged->run.call;
    for (size_t p = 0, next = 0; p < merged->parts.count; p++) {
        stw_call *part = &merged->parts.items[p]->call;
        for (size_t i = 0; i < part->count; i++, next++) {
            part->bindings[i].output = call->bindings[next].output;
            call->bindings[next].output = NULL;
        }
    }
    merged->parts.items[0]->call.metadata = call->metadata;
    merged->parts.items[0]->call.metadata_size = call->metadata_size;
    call->metadata = NULL;
}
