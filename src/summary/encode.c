#include "summary/encode.h"

#include <endian.h>
#include <string.h>

#include "base/clock.h"
#include "format/record.h"
#include "format/varint.h"

stw_status *stw_encode_event(Stw__Event *event, int64_t step, stw_buffer *out) {
    event->has_wall_time = true;
    event->wall_time = stw_wall_time();
    event->has_step = step != 0;
    event->step = step;
    uint8_t *payload;
    STW_TRY(stw_record_begin(out, stw__event__get_packed_size(event), &payload));
    stw_record_end(out, stw__event__pack(event, payload));
    return NULL;
}

size_t stw_records_within(const stw_buffer *records, uint64_t size) {
    size_t whole = 0;
    while (whole < records->count) {
        uint64_t length;
        memcpy(&length, records->items + whole, sizeof length);
        size_t end = whole + sizeof length + le64toh(length) + 2 * sizeof(uint32_t); /* checksums */
        if (end > size) break;
        whole = end;
    }
    return whole;
}

/* A loop may log scalars at every step, so they are laid out by hand: protobuf-c would walk every
 * field of three messages, twice. Each key is a field's number and its wire type. */
enum {
    EVENT_WALL_TIME = 1 << 3 | PROTOBUF_C_WIRE_TYPE_64BIT,
    EVENT_STEP = 2 << 3 | PROTOBUF_C_WIRE_TYPE_VARINT,
    EVENT_SUMMARY = 5 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
    SUMMARY_VALUE = 1 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
    VALUE_TAG = 1 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
    VALUE_SIMPLE = 2 << 3 | PROTOBUF_C_WIRE_TYPE_32BIT,
    MAX_SCALAR_OVERHEAD = 64,
};

/* The encoded size of a length-prefixed field with `size` bytes of content. */
static size_t nested_size(size_t size) {
    size_t total = size + 2;
    for (; size >= 0x80; size >>= 7) total++;
    return total;
}

static uint8_t *put_varint(uint8_t *next, uint8_t key, uint64_t number) {
    *next++ = key;
    return next + stw_varint_put(next, number);
}

static uint8_t *put_double(uint8_t *next, uint8_t key, double number) {
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    *next++ = key;
    return mempcpy(next, &(uint64_t){htole64(bits)}, sizeof bits);
}

static uint8_t *put_float(uint8_t *next, uint8_t key, float number) {
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    *next++ = key;
    return mempcpy(next, &(uint32_t){htole32(bits)}, sizeof bits);
}

stw_status *stw_encode_scalar(const char *tag, float value, int64_t step, stw_buffer *out) {
    size_t tag_size = strlen(tag);
    size_t value_size = nested_size(tag_size) + 1 + sizeof value;
    uint8_t *payload;
    STW_TRY(stw_record_begin(out, tag_size + MAX_SCALAR_OVERHEAD, &payload));

    uint8_t *next = put_double(payload, EVENT_WALL_TIME, stw_wall_time());
    next = put_varint(next, EVENT_STEP, (uint64_t)step);
    next = put_varint(next, EVENT_SUMMARY, nested_size(value_size));
    next = put_varint(next, SUMMARY_VALUE, value_size);
    next = put_varint(next, VALUE_TAG, tag_size);
    next = mempcpy(next, tag, tag_size);
    next = put_float(next, VALUE_SIMPLE, value);
    stw_record_end(out, (size_t)(next - payload));
    return NULL;
}
