/* The input is one event. What the reader lends must be readable, and any run metadata in it must
 * give a trace that is valid JSON. */
#include <jansson.h>

#include <steward/event_reader.h>

#include "format/record.h"
#include "fuzz/fake_files.h"
#include "summary/trace.h"
#include "summary/utf8.h"

#define ADD_SEED(name, literal) add_seed((name), (literal), sizeof(literal) - 1)

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    ADD_SEED("scalar", "\020\1\052\012\012\010\012\1c\025\0\0\200\077");
    ADD_SEED("tensor", "\052\040\012\036\012\1c\102\014\010\1\022\2\022\0\042\4\0\0\200\077"
                       "\112\013\012\011\012\7scalars");
    ADD_SEED("checkpoint", "\020\7\072\5\010\3\022\1m");
    ADD_SEED("run_metadata", "\102\076\012\1t\022\071\012\067\012\065\012\1d"
                             "\022\034\012\1a\020\1\050\5\072\011\032\7\042\5\010\4\032\1m"
                             "\102\010a = Op()"
                             "\022\022\012\1b\020\2\050\1\102\011b = Op(a)");
    keep_files_in_memory();
    return 0;
}

static void check_trace(stw_bytes metadata) {
    stw_buffer trace = {0};
    if (succeeded(stw_chrome_trace(metadata.data, metadata.size, true, true, &trace),
                  STW_CODE_BIT(STW_INVALID_ARGUMENT))) {
        json_t *parsed = json_loadb((const char *)trace.items, trace.count, 0, NULL);
        require(parsed);
        json_decref(parsed);
    }
    stw_buffer_free(&trace);
}

/* Jansson is the judge of what is UTF-8. */
static void check_text(const char *text) {
    json_t *string = json_string(text);
    require(succeeded(stw_utf8_check("text", text), STW_CODE_BIT(STW_INVALID_ARGUMENT)) ==
            (string != NULL));
    json_decref(string);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    stw_buffer file = {0};
    uint8_t *payload;
    require_ok(stw_record_begin(&file, size, &payload));
    memcpy(payload, data, size);
    stw_record_end(&file, size);
    require_ok(stw_fs_write("input", file.items, file.count));
    stw_buffer_free(&file);

    stw_event_reader *reader;
    const stw_event *event;
    require_ok(stw_event_reader_open("input", &reader));
    if (succeeded(stw_event_reader_next(reader, &event), STW_CODE_BIT(STW_DATA_LOSS))) {
        require(event);
        check_text(event->tag);
        check_text(event->checkpoint_path);
        for (size_t i = 0; i < event->value_count; i++) check_text(event->values[i].tag);
        if (event->kind == STW_EVENT_RUN_METADATA) check_trace(event->payload);
    }
    require(!stw_event_reader_torn(reader));
    stw_event_reader_destroy(reader);
    return 0;
}
