#include "support/events.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/fs.h"
#include "support/test.h"

const char *event_file(const char *directory, size_t index) {
    stw_names names = {0};
    const char *path = NULL;
    assert_ok(stw_fs_list(directory, &names));
    for (size_t i = 0; !path && i < names.count; i++)
        if (stw_is_event_file(names.items[i]) && index-- == 0)
            path = text("%s/%s", directory, names.items[i]);
    stw_names_free(&names);
    return path;
}

#define PRINT(out, ...) assert_true(fprintf((out), __VA_ARGS__) >= 0)

static void print_value(FILE *out, const stw_summary_value *value, bool with_values) {
    static const char *const kinds[] = {
        "other:", "", "histogram:", "image:", "audio:", "text:", "hparams:", "tensor:"};
    PRINT(out, " %s%s", kinds[value->kind], value->tag);
    if (with_values && value->kind == STW_VALUE_SCALAR) PRINT(out, "=%g", value->scalar);
}

static void print_event(FILE *out, const stw_event *event, bool with_values) {
    static const char *const kinds[] = {"other", "version", "graph", "meta_graph"};
    static const char *const logs[] = {"UNSPECIFIED", "START", "STOP", "CHECKPOINT"};
    if (event->kind == STW_EVENT_SUMMARY) {
        for (size_t i = 0; i < event->value_count; i++) {
            print_value(out, &event->values[i], with_values);
            PRINT(out, "@%" PRId64, event->step);
        }
    } else if (event->kind == STW_EVENT_SESSION_LOG) {
        assert_true(event->session_log < STW_COUNT(logs));
        PRINT(out, " %s@%" PRId64, logs[event->session_log], event->step);
    } else if (event->kind == STW_EVENT_RUN_METADATA) {
        PRINT(out, " run_metadata:%s@%" PRId64, event->tag, event->step);
    } else {
        PRINT(out, " %s", kinds[event->kind]);
        if (event->step) PRINT(out, "@%" PRId64, event->step);
    }
}

static void print_file(FILE *out, const char *path, bool with_values) {
    stw_event_reader *reader;
    assert_ok(stw_event_reader_open(path, &reader));
    const stw_event *event;
    stw_status *status;
    while (!(status = stw_event_reader_next(reader, &event)) && event)
        print_event(out, event, with_values);
    if (status) {
        assert_error(status, STW_DATA_LOSS, path);
        PRINT(out, stw_event_reader_torn(reader) ? " torn" : " damaged");
    }
    stw_event_reader_destroy(reader);
}

static const char *describe(const char *directory, bool with_values) {
    char *line;
    size_t size;
    FILE *out = open_memstream(&line, &size);
    assert_non_null(out);
    const char *path;
    for (size_t i = 0; (path = event_file(directory, i)); i++) {
        if (i > 0) PRINT(out, " |");
        print_file(out, path, with_values);
    }
    assert_int_equal(fclose(out), 0);
    const char *kept = text("%s", size ? line + 1 : "");
    free(line);
    return kept;
}

const char *events_in(const char *directory) {
    return describe(directory, true);
}

const char *event_tags_in(const char *directory) {
    return describe(directory, false);
}

/* Borrows its room from a text of as many spaces, so that it too lasts until the test ends. */
static stw_bytes keep(stw_bytes bytes) {
    char *room = (char *)text("%*s", (int)bytes.size, "");
    return (stw_bytes){memcpy(room, bytes.data, bytes.size), bytes.size};
}

stw_bytes event_payload(const char *directory, stw_event_kind kind) {
    stw_bytes payload = {0};
    for (size_t i = 0; !payload.data; i++) {
        const char *path = event_file(directory, i);
        assert_non_null(path);
        stw_event_reader *reader;
        assert_ok(stw_event_reader_open(path, &reader));
        const stw_event *event;
        do {
            assert_ok(stw_event_reader_next(reader, &event));
        } while (event && event->kind != kind);
        if (event) payload = keep(event->payload);
        stw_event_reader_destroy(reader);
    }
    return payload;
}

size_t count_points(const char *directory, const char *tag) {
    stw_curves *curves;
    assert_ok(stw_curves_read(directory, &curves));
    const stw_curve *curve = stw_curves_find(curves, tag);
    size_t count = curve ? curve->count : 0;
    stw_curves_destroy(curves);
    return count;
}
