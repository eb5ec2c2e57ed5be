/* The events that wrap what a session gives: summaries, graphs, run metadata and session logs. */
#include <stdlib.h>

#include "base/options.h"
#include "base/proto.h"
#include "summary/utf8.h"
#include "summary/writer.h"

static stw_status *check_value(const Stw__SummaryValue *value) {
    STW_TRY(stw_utf8_check_name("a tag", stw_is_given(value->tag) ? value->tag : value->node_name));
    STW_TRY(stw_utf8_check("a node name", value->node_name));
    const Stw__SummaryMetadata *metadata = value->metadata;
    if (!metadata) return NULL;
    STW_TRY(stw_utf8_check("a display name", metadata->display_name));
    STW_TRY(stw_utf8_check("a description", metadata->summary_description));
    if (!metadata->plugin_data) return NULL;
    return stw_utf8_check("a plugin's name", metadata->plugin_data->plugin_name);
}

stw_status *stw_event_writer_summary(stw_event_writer *writer, const void *summary, size_t size,
                                     int64_t step) {
    Stw__Summary *message = stw__summary__unpack(NULL, size, summary);
    if (!message)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "%zu bytes are not a Summary: pass the output of a summary op",
                                 size);
    stw_status *status = NULL;
    for (size_t i = 0; !status && i < message->n_value; i++)
        status = check_value(message->value[i]);
    if (!status) status = stw_event_writer_add_summary(writer, message, step);
    stw_proto_free(message);
    return status;
}

/* Avoids NULL, since protobuf-c passes even an empty field's pointer to memcpy(). */
static ProtobufCBinaryData payload(const void *data, size_t size) {
    return stw_proto_bytes(size ? data : "", size);
}

stw_status *stw_event_writer_graph(stw_event_writer *writer, const void *graph, size_t size,
                                   int64_t step) {
    Stw__Event event = STW__EVENT__INIT;
    event.has_graph_def = true;
    event.graph_def = payload(graph, size);
    return stw_event_writer_add_event(writer, &event, step);
}

stw_status *stw_event_writer_meta_graph(stw_event_writer *writer, const void *meta_graph,
                                        size_t size, int64_t step) {
    Stw__Event event = STW__EVENT__INIT;
    event.has_meta_graph_def = true;
    event.meta_graph_def = payload(meta_graph, size);
    return stw_event_writer_add_event(writer, &event, step);
}

stw_status *stw_event_writer_run_metadata(stw_event_writer *writer, const char *tag,
                                          const void *metadata, size_t size, int64_t step) {
    STW_TRY(stw_utf8_check_name("a tag", tag));
    Stw__EventRunMetadata run = STW__EVENT_RUN_METADATA__INIT;
    run.tag = (char *)tag;
    run.has_run_metadata = true;
    run.run_metadata = payload(metadata, size);
    Stw__Event event = STW__EVENT__INIT;
    event.tagged_run_metadata = &run;
    return stw_event_writer_add_event(writer, &event, step);
}

stw_status *stw_event_writer_session_log(stw_event_writer *writer, stw_session_log status,
                                         const char *checkpoint_path, int64_t step) {
    if (status < STW_SESSION_START || status > STW_SESSION_CHECKPOINT)
        return stw_status_format(STW_INVALID_ARGUMENT, "%d is not a stw_session_log", (int)status);
    Stw__EventSessionLog log = STW__EVENT_SESSION_LOG__INIT;
    log.has_status = true;
    log.status = (int32_t)status;
    STW_TRY(stw_copy_text(checkpoint_path, &log.checkpoint_path));
    if (log.checkpoint_path) stw_utf8_repair(log.checkpoint_path); /* a path may be any bytes */
    Stw__Event event = STW__EVENT__INIT;
    event.session_log = &log;
    stw_status *outcome = stw_event_writer_add_event(writer, &event, step);
    free(log.checkpoint_path);
    return outcome;
}
