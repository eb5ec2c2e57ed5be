/* Reads a box of a tensor, from only those of its slices that overlap the box. */
#include <string.h>
#include <sys/param.h>

#include "format/bundle_index.h"

typedef struct {
    const stw_entry *part;
    int rank;
    const int64_t *starts;
    const int64_t *lengths;
    char *data;
} box_reader;

/* Along an axis, where the part starts in the box. */
static int64_t offset_in_box(const box_reader *self, int axis) {
    const Stw__BundleSlice *place = self->part->place;
    return (place ? place->extent[axis]->start : 0) - self->starts[axis];
}

/* Gives the offset in the box of a row of the part, in elements. Returns false if the row is
 * outside the box. */
static bool locate_row(const box_reader *self, uint64_t row, int64_t *out) {
    int64_t stride = self->lengths[self->rank - 1];
    *out = 0;
    for (int axis = self->rank - 2; axis >= 0; axis--) {
        uint64_t length = (uint64_t)self->part->dims[axis];
        int64_t position = (int64_t)(row % length) + offset_in_box(self, axis);
        if (position < 0 || position >= self->lengths[axis]) return false;
        *out += position * stride;
        stride *= self->lengths[axis];
        row /= length;
    }
    return true;
}

static stw_status *copy_chunk(void *user, uint64_t at, const char *data, size_t size) {
    const box_reader *self = user;
    int last = self->rank - 1;
    int64_t width = (int64_t)stw_dtype_size(self->part->info.dtype);
    int64_t row_length = self->part->dims[last];
    int64_t index = (int64_t)at / width, end = index + (int64_t)size / width;
    for (int64_t count; index < end; index += count, data += count * width) {
        count = MIN(row_length - index % row_length, end - index);
        int64_t column = index % row_length + offset_in_box(self, last), row_start;
        int64_t from = MAX(column, 0), to = MIN(column + count, self->lengths[last]);
        if (from < to && locate_row(self, (uint64_t)(index / row_length), &row_start))
            memcpy(self->data + (row_start + from) * width, data + (from - column) * width,
                   (size_t)((to - from) * width));
    }
    return NULL;
}

static stw_status *read_part(box_reader *self) {
    bool is_same = true;
    for (int axis = 0; axis < self->rank; axis++) {
        int64_t start = offset_in_box(self, axis), length = self->part->dims[axis];
        if (MAX(start, 0) >= MIN(start + length, self->lengths[axis])) return NULL;
        is_same &= start == 0 && length == self->lengths[axis];
    }
    return is_same ? stw_entry_load(self->part, self->data)
                   : stw_entry_scan(self->part, copy_chunk, self);
}

stw_status *stw_bundle_read_box(const stw_bundle *bundle, const char *name, const int64_t *starts,
                                const int64_t *lengths, void *data) {
    const stw_entry *entry;
    STW_TRY(stw_bundle_require_readable(bundle, name, &entry));
    for (size_t i = 0; i < stw_entry_part_count(entry); i++)
        STW_TRY(read_part(
            &(box_reader){stw_entry_part(entry, i), entry->info.rank, starts, lengths, data}));
    return NULL;
}
