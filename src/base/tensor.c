#include "base/tensor.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/status.h"

enum { SMALL_SIZE = 16 };

struct stw_tensor {
    stw_dtype dtype;
    int rank;
    size_t count;
    void *data;
    bool owns_data;
    void (*release)(void *user);
    void *user;
    int64_t dims[];
};

stw_status *stw_shape_count(stw_dtype dtype, int rank, const int64_t *dims, size_t *out_count) {
    size_t element_size = stw_dtype_size(dtype);
    if (element_size == 0)
        return stw_status_format(STW_INVALID_ARGUMENT, "a tensor cannot hold type %d (%s)",
                                 (int)dtype, stw_dtype_name(dtype));
    if (rank < 0 || rank > STW_MAX_RANK || (rank > 0 && !dims))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "a tensor needs a rank of 0 to %d and as many dimensions; its "
                                 "rank is %d",
                                 STW_MAX_RANK, rank);
    size_t count = 1;
    for (int i = 0; i < rank; i++) {
        if (dims[i] < 0 || __builtin_mul_overflow(count, (size_t)dims[i], &count) ||
            count > PTRDIFF_MAX / element_size)
            return stw_status_format(STW_INVALID_ARGUMENT,
                                     "dimension %d of a tensor, %" PRId64
                                     ", is negative or makes it too large",
                                     i, dims[i]);
    }
    *out_count = count;
    return NULL;
}

stw_status *stw_tensor_mismatch_error(const stw_tensor_info *saved, const stw_tensor_info *wanted,
                                      const char *cure) {
    stw_description saved_text, wanted_text;
    return stw_status_format(
        STW_INVALID_ARGUMENT, "it has '%s' as %s, and the model as %s. %s", saved->name,
        stw_tensor_info_describe(saved, saved_text, sizeof saved_text),
        stw_tensor_info_describe(wanted, wanted_text, sizeof wanted_text), cure);
}

size_t stw_tensor_info_size(const stw_tensor_info *info) {
    size_t count = 0;
    stw_status_free(stw_shape_count(info->dtype, info->rank, info->dims, &count));
    return count * stw_dtype_size(info->dtype);
}

bool stw_shape_fits(const stw_tensor_info *wanted, const stw_tensor_info *actual) {
    if (wanted->rank < 0) return true;
    if (wanted->rank != actual->rank) return false;
    for (int i = 0; i < wanted->rank; i++)
        if (wanted->dims[i] >= 0 && wanted->dims[i] != actual->dims[i]) return false;
    return true;
}

const char *stw_tensor_info_describe(const stw_tensor_info *info, char *text, size_t size) {
    size_t used = (size_t)snprintf(text, size, "%s[%s", stw_dtype_name(info->dtype),
                                   info->rank < 0 ? "..." : "");
    for (int i = 0; i < info->rank && used < size; i++) {
        const char *comma = i > 0 ? "," : "";
        used += (size_t)(info->dims[i] < 0 ? snprintf(text + used, size - used, "%s?", comma)
                                           : snprintf(text + used, size - used, "%s%" PRId64, comma,
                                                      info->dims[i]));
    }
    if (used < size) (void)snprintf(text + used, size - used, "]");
    return text;
}

/* With `with_data`, zeroed elements follow in the same allocation. */
static stw_status *allocate(stw_dtype dtype, int rank, const int64_t *dims, bool with_data,
                            stw_tensor **out) {
    *out = NULL;
    size_t count = 0;
    STW_TRY(stw_shape_count(dtype, rank, dims, &count));
    size_t header = sizeof(stw_tensor) + (size_t)rank * sizeof *dims;
    header += -header % _Alignof(max_align_t);
    size_t size = with_data ? count * stw_dtype_size(dtype) : 0;
    /* calloc() leaves large blocks untouched, but is slow for a scalar. */
    bool is_small = size <= SMALL_SIZE;
    stw_tensor *tensor = is_small ? malloc(header + SMALL_SIZE) : calloc(1, header + size);
    if (!tensor) return stw_out_of_memory();
    *tensor = (stw_tensor){.dtype = dtype,
                           .rank = rank,
                           .count = count,
                           .data = (char *)tensor + header,
                           .owns_data = with_data};
    if (is_small) memset(tensor->data, 0, SMALL_SIZE);
    for (int i = 0; i < rank; i++) tensor->dims[i] = dims[i];
    *out = tensor;
    return NULL;
}

stw_status *stw_tensor_create(stw_dtype dtype, int rank, const int64_t *dims, stw_tensor **out) {
    return allocate(dtype, rank, dims, true, out);
}

stw_status *stw_tensor_wrap(stw_dtype dtype, int rank, const int64_t *dims, void *data,
                            void (*release)(void *user), void *user, stw_tensor **out) {
    STW_TRY(allocate(dtype, rank, dims, false, out));
    stw_tensor *tensor = *out;
    if (!data && tensor->count > 0) {
        free(tensor);
        *out = NULL;
        return stw_status_format(STW_INVALID_ARGUMENT, "a tensor's data is NULL");
    }
    tensor->data = data;
    tensor->release = release;
    tensor->user = user;
    return NULL;
}

static stw_status *copy_elements(const stw_tensor *from, stw_tensor *to) {
    if (from->dtype == STW_STRING) {
        const stw_bytes *strings = from->data;
        for (size_t i = 0; i < from->count; i++)
            STW_TRY(stw_tensor_set_string(to, i, strings[i].data, strings[i].size));
    } else if (from->count > 0) {
        memcpy(to->data, from->data, stw_tensor_byte_size(from));
    }
    return NULL;
}

stw_status *stw_tensor_clone(const stw_tensor *tensor, stw_tensor **out) {
    STW_TRY(stw_tensor_create(tensor->dtype, tensor->rank, tensor->dims, out));
    stw_status *status = copy_elements(tensor, *out);
    if (status) {
        stw_tensor_destroy(*out);
        *out = NULL;
    }
    return status;
}

void stw_tensor_destroy(stw_tensor *tensor) {
    if (!tensor) return;
    stw_bytes *strings = tensor->owns_data && tensor->dtype == STW_STRING ? tensor->data : NULL;
    for (size_t i = 0; strings && i < tensor->count; i++) free((void *)strings[i].data);
    if (tensor->release) tensor->release(tensor->user);
    free(tensor);
}

stw_tensor_info stw_tensor_get_info(const stw_tensor *tensor) {
    return (stw_tensor_info){NULL, tensor->dtype, tensor->rank, tensor->dims};
}

stw_dtype stw_tensor_dtype(const stw_tensor *tensor) {
    return tensor->dtype;
}

int stw_tensor_rank(const stw_tensor *tensor) {
    return tensor->rank;
}

const int64_t *stw_tensor_dims(const stw_tensor *tensor) {
    return tensor->dims;
}

size_t stw_tensor_count(const stw_tensor *tensor) {
    return tensor->count;
}

size_t stw_tensor_byte_size(const stw_tensor *tensor) {
    return tensor->count * stw_dtype_size(tensor->dtype);
}

const void *stw_tensor_data(const stw_tensor *tensor) {
    return tensor->data;
}

void *stw_tensor_mutable_data(stw_tensor *tensor) {
    return tensor->data;
}

double stw_tensor_number(const stw_tensor *tensor, size_t index) {
    if (index >= tensor->count) return NAN;
    const char *elements = tensor->data;
    return stw_dtype_number(tensor->dtype, elements + index * stw_dtype_size(tensor->dtype));
}

stw_status *stw_tensor_set_string(stw_tensor *tensor, size_t index, const void *data, size_t size) {
    if (tensor->dtype != STW_STRING || !tensor->owns_data || index >= tensor->count)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "cannot set string %zu: that takes a string tensor from "
                                 "stw_tensor_create() with such an element",
                                 index);
    char *copy = malloc(size + 1);
    if (!copy) return stw_out_of_memory();
    if (size > 0) memcpy(copy, data, size);
    copy[size] = '\0';
    stw_bytes *element = (stw_bytes *)tensor->data + index;
    free((void *)element->data);
    *element = (stw_bytes){copy, size};
    return NULL;
}
