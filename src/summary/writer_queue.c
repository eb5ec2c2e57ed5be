/* Appends events to an event writer's buffer, on the caller's thread. */
#include <steward/log.h>

#include "base/options.h"
#include "base/proto.h"
#include "summary/encode.h"
#include "summary/utf8.h"
#include "summary/writer.h"
#include "summary/writer_internal.h"

/* Drops an event, and warns of the first that is dropped. Releases the mutex, and returns the
 * flusher's error if there is one. */
static stw_status *refuse_event(stw_event_writer *writer) {
    stw_status *failure = writer->failure;
    writer->failure = NULL;
    bool warns_of_close = writer->closed && !writer->warned_of_close;
    bool warns_of_outage = !writer->closed && writer->is_in_outage && !writer->warned_of_dropping;
    writer->warned_of_close |= warns_of_close;
    writer->warned_of_dropping |= warns_of_outage;
    pthread_mutex_unlock(&writer->mutex);
    if (warns_of_outage) stw_outage_warn_of_dropping(writer->stream.directory.text);
    if (warns_of_close)
        stw_log(STW_LOG_WARNING,
                "the event writer of '%s' is closed, so events are dropped until it is reopened",
                writer->stream.directory.text);
    return failure;
}

/* Waits until `pending` has room for an event, and returns true with the mutex held. Returns false
 * if the event is dropped: `out_status` then has the error, or NULL for a closed writer or a long
 * outage. An outage never drops an event with `must_keep`. */
static bool begin_event(stw_event_writer *writer, bool must_keep, stw_status **out_status) {
    pthread_mutex_lock(&writer->mutex);
    while (!writer->closed && !writer->failure) {
        if (writer->needs_file) {
            pthread_mutex_unlock(&writer->mutex);
            if ((*out_status = stw_event_writer_open_file(writer))) return false;
            pthread_mutex_lock(&writer->mutex);
        } else if (writer->is_in_outage) {
            if (must_keep || writer->writing_size + writer->pending.count < STW_OUTAGE_BYTES)
                return true;
            break;
        } else if (writer->pending.count >= STW_EVENTS_FULL_SIZE) {
            pthread_cond_wait(&writer->room, &writer->mutex);
        } else {
            return true;
        }
    }
    *out_status = refuse_event(writer);
    return false;
}

static stw_status *end_event(stw_event_writer *writer, stw_status *outcome) {
    if (writer->pending.count >= writer->wake_size) pthread_cond_signal(&writer->work);
    pthread_mutex_unlock(&writer->mutex);
    return outcome;
}

stw_status *stw_event_writer_scalar(stw_event_writer *writer, const char *tag, double value,
                                    int64_t step) {
    STW_TRY(stw_utf8_check_name("a tag", tag));
    stw_status *status;
    if (!begin_event(writer, false, &status)) return status;
    return end_event(writer, stw_encode_scalar(tag, (float)value, step, &writer->pending));
}

static stw_status *add_to_set(json_t *set, const char *tag) {
    return json_object_set_new_nocheck(set, tag, json_null()) == 0 ? NULL : stw_out_of_memory();
}

static stw_status *append_event(stw_event_writer *writer, Stw__Event *event, int64_t step) {
    const Stw__EventRunMetadata *run = event->tagged_run_metadata;
    if (run && json_object_get(writer->run_tags, run->tag))
        return stw_status_format(
            STW_INVALID_ARGUMENT,
            "the run metadata tag '%s' was already used: give each run its own", run->tag);
    STW_TRY(stw_encode_event(event, step, &writer->pending));
    return run ? add_to_set(writer->run_tags, run->tag) : NULL;
}

stw_status *stw_event_writer_add_event(stw_event_writer *writer, Stw__Event *event, int64_t step) {
    /* Without a START event, the curves would keep the points of steps that a recovery undid. */
    bool is_start = event->session_log && event->session_log->status == STW_SESSION_START;
    stw_status *status;
    if (!begin_event(writer, is_start, &status)) return status;
    return end_event(writer, append_event(writer, event, step));
}

/* Concatenated protobuf messages merge, so a Summary can be packed one value at a time. */
static stw_status *pack_value(stw_event_writer *writer, Stw__SummaryValue value, stw_buffer *out) {
    if (value.metadata && stw_is_given(value.tag)) {
        if (json_object_get(writer->described_tags, value.tag))
            value.metadata = NULL;
        else
            STW_TRY(add_to_set(writer->described_tags, value.tag));
    }
    Stw__Summary one = STW__SUMMARY__INIT;
    one.n_value = 1;
    one.value = (Stw__SummaryValue *[]){&value};
    return stw_proto_pack(&one.base, out);
}

stw_status *stw_event_writer_add_summary(stw_event_writer *writer, const Stw__Summary *summary,
                                         int64_t step) {
    stw_status *status = NULL;
    if (!begin_event(writer, false, &status)) return status;
    stw_buffer packed = {0};
    for (size_t i = 0; !status && i < summary->n_value; i++)
        status = pack_value(writer, *summary->value[i], &packed);

    Stw__Event event = STW__EVENT__INIT;
    event.has_summary = true;
    event.summary = stw_proto_bytes(packed.count ? (void *)packed.items : "", packed.count);
    if (!status) status = append_event(writer, &event, step);
    if (status) json_object_clear(writer->described_tags); /* repeat metadata rather than lose it */
    stw_buffer_free(&packed);
    return end_event(writer, status);
}

bool stw_event_writer_has_metadata(stw_event_writer *writer, const char *tag) {
    pthread_mutex_lock(&writer->mutex);
    bool described = json_object_get(writer->described_tags, tag);
    pthread_mutex_unlock(&writer->mutex);
    return described;
}
