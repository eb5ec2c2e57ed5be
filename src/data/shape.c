/* Axis 0 counts rows, so everything here starts at axis 1. */
#include "data/shape.h"

#include <string.h>

static stw_shape without_ones(const stw_shape *shape) {
    stw_shape out = {.rank = 1};
    for (int i = 1; i < shape->rank; i++)
        if (shape->dims[i] != 1) out.dims[out.rank++] = shape->dims[i];
    return out;
}

static bool matches(const stw_shape *stored, const stw_shape *wanted) {
    if (stored->rank != wanted->rank) return false;
    for (int i = 1; i < wanted->rank; i++)
        if (wanted->dims[i] >= 0 && wanted->dims[i] != stored->dims[i]) return false;
    return true;
}

/* Fills in the one unknown dimension, if there is one, so that a row has `count` values. */
static bool spread(int64_t count, stw_shape *wanted) {
    int64_t *unknown = NULL;
    for (int i = 1; i < wanted->rank; i++) {
        int64_t *dim = &wanted->dims[i];
        if (*dim < 0 && !unknown)
            unknown = dim;
        else if (*dim > 0 && count % *dim == 0)
            count /= *dim;
        else
            return false;
    }
    if (unknown) *unknown = count;
    return unknown || count == 1;
}

static bool reshape(const stw_shape *stored, stw_shape *wanted) {
    if (matches(stored, wanted)) {
        *wanted = *stored;
        return true;
    }
    stw_shape from = without_ones(stored), to = without_ones(wanted);
    if (matches(&from, &to)) {
        for (int i = 1, next = 1; i < wanted->rank; i++)
            if (wanted->dims[i] != 1) wanted->dims[i] = from.dims[next++];
        return true;
    }
    /* A flat row has no axes that could be mixed up. */
    bool from_flat = from.rank <= 2, to_flat = to.rank == 2 && to.dims[1] > 0;
    int64_t count = (int64_t)stw_shape_bytes(stored, 1) / stored->dims[0];
    return (from_flat || to_flat) && spread(count, wanted);
}

static stw_phrase describe_row(const stw_shape *shape) {
    stw_phrase whole, out = {"a single value"};
    stw_tensor_info row = {.rank = shape->rank - 1, .dims = shape->dims + 1};
    stw_tensor_info_describe(&row, whole.text, sizeof whole.text);
    if (row.rank > 0) (void)stpcpy(stpcpy(out.text, "shape "), strchr(whole.text, '['));
    return out;
}

stw_status *stw_shape_for_input(const stw_shape *stored, const stw_tensor_info *input,
                                stw_shape *out) {
    *out = *stored;
    if (input->rank < 0) return NULL;
    stw_shape wanted = {input->rank, {stored->dims[0]}};
    for (int i = 1; i < input->rank; i++) wanted.dims[i] = input->dims[i];
    *out = wanted;
    if (reshape(stored, out)) return NULL;
    return stw_bad_data("each row has %s; expected %s", describe_row(stored).text,
                        describe_row(&wanted).text);
}

stw_status *stw_check_same_rows(const stw_shape *shape, const stw_shape *first,
                                const char *first_path) {
    if (matches(shape, first)) return NULL;
    return stw_bad_data("each row has %s; expected %s, as in '%s'", describe_row(shape).text,
                        describe_row(first).text, first_path);
}
