/* Reads events from a file, and decodes their summaries. */
#include "summary/reader.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/options.h"
#include "base/proto.h"
#include "event.pb-c.h"
#include "format/record.h"
#include "summary.pb-c.h"

struct stw_event_reader {
    char *path;
    stw_record_reader *records;
    json_t *kinds; /* by tag, since a tensor names its plugin only the first time */

    /* The event that is lent, and what it points to. */
    stw_event event;
    Stw__Event *message;
    Stw__Summary *summary;
    STW_ARRAY(stw_summary_value) values;
};

stw_status *stw_event_reader_open(const char *path, stw_event_reader **out) {
    *out = NULL;
    stw_event_reader *reader = calloc(1, sizeof *reader);
    if (!reader) return stw_out_of_memory();
    stw_status *status = stw_record_reader_open(path, &reader->records);
    if (!status) status = stw_copy_text(path, &reader->path);
    if (!status && !(reader->kinds = json_object())) status = stw_out_of_memory();
    if (status)
        stw_event_reader_destroy(reader);
    else
        *out = reader;
    return status;
}

static void forget_event(stw_event_reader *reader) {
    stw_proto_free(reader->message);
    stw_proto_free(reader->summary);
    reader->message = NULL;
    reader->summary = NULL;
}

void stw_event_reader_destroy(stw_event_reader *reader) {
    if (!reader) return;
    forget_event(reader);
    stw_record_reader_destroy(reader->records);
    json_decref(reader->kinds);
    free(reader->values.items);
    free(reader->path);
    free(reader);
}

/* ---- Summary values ---- */

static stw_value_kind plugin_kind(const char *plugin) {
    static const char *const plugins[] = {
        [STW_VALUE_SCALAR] = "scalars", [STW_VALUE_HISTOGRAM] = "histograms",
        [STW_VALUE_IMAGE] = "images",   [STW_VALUE_AUDIO] = "audio",
        [STW_VALUE_TEXT] = "text",      [STW_VALUE_HPARAMS] = "hparams",
    };
    for (size_t kind = STW_VALUE_SCALAR; kind < STW_COUNT(plugins); kind++)
        if (strcmp(plugin, plugins[kind]) == 0) return (stw_value_kind)kind;
    return STW_VALUE_TENSOR;
}

static stw_status *find_tensor_kind(stw_event_reader *reader, const Stw__SummaryMetadata *metadata,
                                    stw_summary_value *value) {
    const json_t *known = json_object_get(reader->kinds, value->tag);
    value->kind = known ? (stw_value_kind)json_integer_value(known) : STW_VALUE_TENSOR;
    if (known || !metadata || !metadata->plugin_data || !metadata->plugin_data->plugin_name)
        return NULL;
    value->kind = plugin_kind(metadata->plugin_data->plugin_name);
    if (json_object_set_new_nocheck(reader->kinds, value->tag, json_integer(value->kind)) != 0)
        return stw_out_of_memory();
    return NULL;
}

/* Returns the value of a tensor of one element, or else NaN. A tensor holds its elements either as
 * raw bytes or in the list for their type. */
static double only_number(const Stw__SummaryTensor *tensor) {
    const Stw__TensorShape *shape = tensor->tensor_shape;
    for (size_t i = 0; shape && i < shape->n_dim; i++)
        if (shape->dim[i]->size != 1) return NAN;
    stw_dtype dtype = (stw_dtype)tensor->dtype;
    size_t size = stw_dtype_size(dtype);
    if (size > 0 && tensor->tensor_content.len == size)
        return stw_dtype_number(dtype, tensor->tensor_content.data);
    if (tensor->n_float_val) return tensor->float_val[0];
    if (tensor->n_double_val) return tensor->double_val[0];
    if (tensor->n_int_val) return tensor->int_val[0];
    if (tensor->n_int64_val) return (double)tensor->int64_val[0];
    if (tensor->n_half_val && size == sizeof(uint16_t))
        return stw_dtype_number(dtype, &(uint16_t){(uint16_t)tensor->half_val[0]});
    return NAN;
}

static const char *or_empty(const char *text) {
    return text ? text : "";
}

static stw_status *read_value(stw_event_reader *reader, const Stw__SummaryValue *message,
                              stw_summary_value *value) {
    *value = (stw_summary_value){
        .tag = stw_is_given(message->tag) ? message->tag : or_empty(message->node_name),
        .has_metadata = message->metadata != NULL,
        .scalar = NAN,
    };
    if (message->has_simple_value) {
        value->kind = STW_VALUE_SCALAR;
        value->scalar = message->simple_value;
    } else if (message->histo) {
        value->kind = STW_VALUE_HISTOGRAM;
    } else if (message->image) {
        value->kind = STW_VALUE_IMAGE;
    } else if (message->has_audio) {
        value->kind = STW_VALUE_AUDIO;
    } else if (message->tensor) {
        value->scalar = only_number(message->tensor);
        return find_tensor_kind(reader, message->metadata, value);
    }
    return NULL;
}

static stw_status *read_values(stw_event_reader *reader) {
    size_t count = reader->summary->n_value;
    STW_TRY(STW_RESERVE(&reader->values, count));
    for (size_t i = 0; i < count; i++)
        STW_TRY(read_value(reader, reader->summary->value[i], &reader->values.items[i]));
    reader->event.value_count = count;
    reader->event.values = reader->values.items;
    return NULL;
}

/* ---- Events ---- */

static void set_payload(stw_event *event, stw_event_kind kind, ProtobufCBinaryData payload) {
    event->kind = kind;
    if (payload.len) event->payload = (stw_bytes){(const char *)payload.data, payload.len};
}

static stw_event describe(const Stw__Event *message) {
    stw_event event = {.step = message->step,
                       .wall_time = message->wall_time,
                       .checkpoint_path = "",
                       .tag = "",
                       .payload = {"", 0}};
    if (message->has_summary) {
        set_payload(&event, STW_EVENT_SUMMARY, message->summary);
    } else if (message->has_graph_def) {
        set_payload(&event, STW_EVENT_GRAPH, message->graph_def);
    } else if (message->has_meta_graph_def) {
        set_payload(&event, STW_EVENT_META_GRAPH, message->meta_graph_def);
    } else if (message->tagged_run_metadata) {
        set_payload(&event, STW_EVENT_RUN_METADATA, message->tagged_run_metadata->run_metadata);
        event.tag = or_empty(message->tagged_run_metadata->tag);
    } else if (message->session_log) {
        event.kind = STW_EVENT_SESSION_LOG;
        event.session_log = (stw_session_log)message->session_log->status;
        event.checkpoint_path = or_empty(message->session_log->checkpoint_path);
    } else if (message->file_version) {
        event.kind = STW_EVENT_VERSION;
        event.payload = (stw_bytes){message->file_version, strlen(message->file_version)};
    }
    return event;
}

static stw_status *not_an_event(const stw_event_reader *reader, const stw_record *record) {
    return stw_status_format(STW_DATA_LOSS, "the record at byte %" PRIu64 " of '%s' is no event",
                             record->offset, reader->path);
}

stw_status *stw_event_reader_next(stw_event_reader *reader, const stw_event **out) {
    *out = NULL;
    forget_event(reader);
    const stw_record *record;
    STW_TRY(stw_record_reader_next(reader->records, &record));
    if (!record) return NULL;

    reader->message = stw__event__unpack(NULL, record->size, record->data);
    if (!reader->message) return not_an_event(reader, record);
    reader->event = describe(reader->message);
    if (reader->event.kind == STW_EVENT_SUMMARY) {
        const stw_bytes *payload = &reader->event.payload;
        reader->summary = stw__summary__unpack(NULL, payload->size, (const uint8_t *)payload->data);
        if (!reader->summary) return not_an_event(reader, record);
        STW_TRY(read_values(reader));
    }
    *out = &reader->event;
    return NULL;
}

bool stw_event_reader_seek(stw_event_reader *reader, uint64_t offset, size_t within) {
    return stw_record_reader_seek(reader->records, offset, within);
}

bool stw_event_reader_torn(const stw_event_reader *reader) {
    return stw_record_reader_torn(reader->records);
}
