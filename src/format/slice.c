/* Partitioned variables. Each slice is a box in the variable, stored under a key of its own:
 * 0, the name, the rank, and each dimension's start and length, in an order-preserving code. */
#include "base/box.h"
#include "format/bundle_index.h"

#define WHOLE_DIMENSION (-1)

static int64_t stated_length(const Stw__BundleExtent *extent) {
    return extent->has_length ? extent->length : WHOLE_DIMENSION;
}

static int64_t start_of(const stw_entry *slice, int axis) {
    return slice->place->extent[axis]->start;
}

/* ---- Keys ---- */

/* Encodes a count of bytes, and then those bytes. A rank needs one byte at most. */
static stw_status *append_small_number(stw_buffer *key, uint8_t value) {
    return stw_buffer_append(key, (uint8_t[]){value > 0, value}, value > 0 ? 2 : 1);
}

static stw_status *append_name(stw_buffer *key, const char *name) {
    for (; *name; name++)
        STW_TRY(stw_buffer_append(key, (char[]){*name, 0}, *name == '\xff' ? 2 : 1));
    return stw_buffer_append(key, "\0\1", 2);
}

/* Encodes `value` big-endian in n bytes, the fewest that hold it at seven bits each. The top n bits
 * are flipped, to mark the length. */
static stw_status *append_signed(stw_buffer *key, int64_t value) {
    uint64_t magnitude = (uint64_t)(value < 0 ? ~value : value);
    int size = 1;
    while (size < 10 && magnitude >> (7 * size - 1) != 0) size++;

    uint8_t bytes[10] = {0};
    for (int i = 0; i < size && i < 8; i++) bytes[size - 1 - i] = (uint8_t)(magnitude >> (8 * i));
    for (int i = 0; i < size; i++) bytes[i / 8] |= (uint8_t)(0x80 >> (i % 8));
    for (int i = 0; i < size && value < 0; i++) bytes[i] = (uint8_t)~bytes[i];
    return stw_buffer_append(key, bytes, (size_t)size);
}

stw_status *stw_slice_key(const char *name, const Stw__BundleSlice *place, stw_buffer *out) {
    out->count = 0;
    STW_TRY(append_small_number(out, 0));
    STW_TRY(append_name(out, name));
    STW_TRY(append_small_number(out, (uint8_t)place->n_extent));
    for (size_t i = 0; i < place->n_extent; i++) {
        STW_TRY(append_signed(out, place->extent[i]->start));
        STW_TRY(append_signed(out, stated_length(place->extent[i])));
    }
    return NULL;
}

/* ---- Geometry ---- */

bool stw_slice_fits(const stw_entry *variable, const Stw__BundleSlice *place,
                    const stw_entry *slice) {
    int rank = variable->info.rank;
    if (slice->info.dtype != variable->info.dtype || slice->info.rank != rank ||
        place->n_extent != (size_t)rank)
        return false;
    for (int axis = 0; axis < rank; axis++) {
        int64_t start = place->extent[axis]->start;
        int64_t length = stated_length(place->extent[axis]);
        if (length == WHOLE_DIMENSION) length = variable->dims[axis];
        if (length != slice->dims[axis] || start < 0 || start > variable->dims[axis] - length)
            return false;
    }
    return true;
}

bool stw_slices_cover(const stw_entry *variable) {
    int rank = variable->info.rank;
    uint64_t covered = 0, signature = 0;
    for (size_t i = 0; i < variable->proto->n_slices; i++) {
        const stw_entry *slice = variable->slices[i];
        int64_t starts[STW_MAX_RANK];
        for (int axis = 0; axis < rank; axis++) starts[axis] = start_of(slice, axis);
        signature = stw_box_signature_add(signature, stw_box_signature(rank, starts, slice->dims));
        covered += slice->count;
    }
    return covered == variable->count && signature == stw_box_signature(rank, NULL, variable->dims);
}

uint64_t stw_slice_locate(const stw_entry *whole, const stw_entry *part, uint64_t index,
                          uint64_t *out_run) {
    uint64_t position = 0;
    uint64_t stride = 1;
    uint64_t rest = index;
    uint64_t run = 1;
    for (int axis = whole->info.rank - 1; axis >= 0; axis--) {
        uint64_t length = (uint64_t)part->dims[axis];
        uint64_t start = part == whole ? 0 : (uint64_t)start_of(part, axis);
        position += (start + rest % length) * stride;
        rest /= length;
        if (run == stride) run *= length; /* every later dimension is whole */
        stride *= (uint64_t)whole->dims[axis];
    }
    *out_run = run - index % run;
    return position;
}
