#include "data/array.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "data/missing.h"
#include "data/room.h"

enum { BEST_DEFLATE_RATIO = 1032, GATHER_BYTES = 4096 };

void stw_array_free(stw_array *array) {
    stw_contents_free(&array->file);
    stw_buffer_free(&array->dropped);
    stw_buffer_free(&array->unpacked);
    stw_buffer_free(&array->strings);
    stw_buffer_free(&array->text);
    *array = (stw_array){0};
}

size_t stw_array_row_length(const stw_array *array) {
    size_t count = 1;
    for (int i = 1; i < array->shape.rank; i++) count *= (size_t)array->shape.dims[i];
    return count;
}

uint64_t stw_shape_bytes(const stw_shape *shape, size_t item_size) {
    uint64_t bytes = item_size;
    for (int i = 0; i < shape->rank; i++)
        if (__builtin_mul_overflow(bytes, shape->dims[i], &bytes)) return UINT64_MAX;
    return bytes;
}

stw_status *stw_check_stored_size(const stw_shape *shape, size_t item_size, uint64_t stored) {
    uint64_t claimed = stw_shape_bytes(shape, item_size);
    if (claimed == stored) return NULL;
    if (claimed == UINT64_MAX) return stw_bad_data("its header claims an impossible size");
    if (claimed < stored)
        return stw_bad_data("there is more data than the %" PRIu64 " bytes that its header "
                            "describes; expected one array and nothing after it",
                            claimed);
    uint64_t rows = shape->rank > 0 ? (uint64_t)shape->dims[0] : 1;
    return stw_status_format(STW_DATA_LOSS,
                             "it is truncated at row %" PRIu64 " of %" PRIu64 ": expected %" PRIu64
                             " bytes of values, found %" PRIu64,
                             stored / (claimed / rows) + 1, rows, claimed, stored);
}

stw_status *stw_check_unpacked_size(uint64_t claimed, size_t packed) {
    if (claimed > STW_UNPACKED_LIMIT)
        return stw_bad_data("it claims to unpack to %" PRIu64 " bytes, and the limit is 4 GiB; "
                            "unpack it first, as a plain .npy or IDX file may have any size",
                            claimed);
    if (claimed / BEST_DEFLATE_RATIO <= packed) return NULL;
    return stw_status_format(STW_DATA_LOSS,
                             "it is truncated or corrupt: its %zu bytes cannot unpack to the "
                             "%" PRIu64 " that it claims",
                             packed, claimed);
}

stw_status *stw_array_drop_row(stw_array *array, int64_t row) {
    stw_buffer *mask = &array->dropped;
    size_t extra = (size_t)row < mask->count ? 0 : (size_t)row + 1 - mask->count;
    STW_TRY(STW_RESERVE(mask, extra));
    mask->count += extra;
    mask->items[row] = 1;
    return NULL;
}

stw_status *stw_array_add_number(stw_array *array, const void *value) {
    size_t size = stw_dtype_size(array->encoding.dtype);
    STW_TRY(stw_data_check_room(size));
    return stw_buffer_append(&array->unpacked, value, size);
}

stw_status *stw_array_add_string(stw_array *array, size_t size) {
    STW_TRY(stw_data_check_room(size + sizeof(stw_bytes)));
    return stw_buffer_append(&array->strings, &(stw_bytes){.size = size}, sizeof(stw_bytes));
}

void stw_array_link_strings(stw_array *array) {
    stw_bytes *strings = (stw_bytes *)array->strings.items;
    size_t offset = 0;
    for (size_t i = 0; i < array->strings.count / sizeof *strings; i++) {
        strings[i].data = (char *)array->text.items + offset;
        offset += strings[i].size;
    }
    array->values = (char *)array->strings.items;
}

/* A `position` counts values in the order in which they are stored. */
static const char *value_at(const stw_array *array, size_t position) {
    return array->values + position * stw_dtype_size(array->encoding.dtype);
}

static stw_phrase describe_misfit(const stw_array *array, size_t position, stw_dtype to) {
    const stw_shape *shape = &array->shape;
    stw_number_text value = stw_number_describe(array->encoding, value_at(array, position));
    size_t index[STW_ARRAY_MAX_RANK] = {0}, column = 0;
    for (int i = 0; i < shape->rank; i++) {
        int axis = array->fortran_order ? i : shape->rank - 1 - i;
        index[axis] = position % (size_t)shape->dims[axis];
        position /= (size_t)shape->dims[axis];
    }
    for (int i = 1; i < shape->rank; i++) column = column * (size_t)shape->dims[i] + index[i];
    stw_phrase out;
    (void)snprintf(out.text, sizeof out.text,
                   "row %zu, column %zu (counted from 1) is %s; expected %s", index[0] + 1,
                   column + 1, value.text, stw_number_expected(to).text);
    return out;
}

/* Handles a value that the input's type cannot hold. Only NaN can be allowed, by --missing. */
static stw_status *allow_misfit(stw_array *array, size_t position, const stw_data_target *target) {
    stw_dtype to = target->dtype;
    if (!stw_number_is_nan(array->encoding, value_at(array, position)))
        return stw_bad_data("%s", describe_misfit(array, position, to).text);
    stw_status *status = stw_check_missing(target->options.missing, !stw_number_is_integer(to));
    if (status) return stw_status_annotate(status, "%s", describe_misfit(array, position, to).text);
    if (target->options.missing == STW_MISSING_NAN) {
        array->has_nan = true;
        return NULL;
    }
    size_t row = array->fortran_order ? position % (size_t)array->shape.dims[0]
                                      : position / stw_array_row_length(array);
    return stw_array_drop_row(array, (int64_t)row);
}

stw_status *stw_array_check(stw_array *array, const stw_data_target *target) {
    size_t count = stw_shape_bytes(&array->shape, 1);
    if (count == 0) return stw_bad_data("its rows have no values");
    stw_dtype from = array->encoding.dtype, to = target->dtype;
    if (from == STW_STRING && to != STW_STRING)
        return stw_bad_data("it holds string values; expected numbers or, if they are class names, "
                            "--classes %s",
                            target->input);
    if (from != STW_STRING && to == STW_STRING)
        return stw_bad_data("it holds %s values; expected strings", stw_dtype_name(from));
    for (size_t at = 0; to != STW_STRING && at < count; at++) {
        at += stw_number_find_misfit(array->encoding, value_at(array, at), count - at, to);
        if (at < count) STW_TRY(allow_misfit(array, at, target));
    }
    return NULL;
}

static void convert(const stw_array *array, const char *values, size_t count, stw_dtype to,
                    void *out) {
    if (to == STW_STRING)
        memcpy(out, values, count * sizeof(stw_bytes));
    else
        stw_number_convert(array->encoding, values, count, to, out);
}

/* In Fortran order the first axis varies fastest, so a row's values lie all over the array. */
static void gather_row(const stw_array *array, int64_t row, stw_dtype to, char *out) {
    const stw_shape *shape = &array->shape;
    size_t size = stw_dtype_size(array->encoding.dtype), offset = (size_t)row * size;
    size_t strides[STW_ARRAY_MAX_RANK] = {size};
    int64_t index[STW_ARRAY_MAX_RANK] = {0};
    for (int i = 1; i < shape->rank; i++) strides[i] = strides[i - 1] * (size_t)shape->dims[i - 1];

    char gathered[GATHER_BYTES];
    for (size_t left = stw_array_row_length(array); left > 0;) {
        size_t count = MIN(left, sizeof gathered / size);
        for (size_t i = 0; i < count; i++) {
            memcpy(gathered + i * size, array->values + offset, size);
            for (int axis = shape->rank - 1; axis > 0; axis--) {
                offset += strides[axis];
                if (++index[axis] < shape->dims[axis]) break;
                offset -= strides[axis] * (size_t)shape->dims[axis];
                index[axis] = 0;
            }
        }
        convert(array, gathered, count, to, out);
        out += count * stw_dtype_size(to);
        left -= count;
    }
}

void stw_array_copy_row(const stw_array *array, int64_t row, stw_dtype to, void *out) {
    size_t count = stw_array_row_length(array), size = stw_dtype_size(array->encoding.dtype);
    if (array->fortran_order)
        gather_row(array, row, to, out);
    else
        convert(array, array->values + (size_t)row * count * size, count, to, out);
    if (array->has_nan) stw_number_unify_nans(to, out, count);
}
