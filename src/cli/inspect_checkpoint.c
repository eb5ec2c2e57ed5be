/* `steward inspect` of a checkpoint: the list of its tensors, or the values of one. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include <steward/bundle.h>

#include "cli/inspect.h"
#include "cli/memory.h"
#include "cli/text.h"
#include "format/safetensors.h"

stw_status *stw_cli_describe_checkpoint(const char *prefix, json_t *out) {
    stw_bundle *bundle;
    STW_TRY(stw_bundle_open(prefix, &bundle));
    json_t *tensors = stw_document_set(out, "tensors", json_array());
    const stw_tensor_info *entry;
    for (size_t i = 0; (entry = stw_bundle_entry(bundle, i)); i++) {
        json_t *row = stw_document_add(tensors, stw_document_tensor_info(entry));
        const char *foreign_type = stw_safetensors_foreign_type(bundle, entry->name);
        if (foreign_type) stw_document_set(row, "dtype", stw_document_text(foreign_type));
    }
    stw_bundle_close(bundle);
    return NULL;
}

void stw_cli_print_checkpoint(const json_t *document) {
    stw_document_print_table("tensors", json_object_get(document, "tensors"),
                             STW_KEYS("name", "dtype", "shape"));
}

/* ---- One tensor ---- */

static json_t *complex_element(const stw_tensor *tensor, size_t index) {
    const void *data = stw_tensor_data(tensor);
    double imaginary = stw_tensor_dtype(tensor) == STW_COMPLEX64
                           ? ((const float *)data)[2 * index + 1]
                           : ((const double *)data)[2 * index + 1];
    return json_pack("[oo]", stw_document_number(stw_tensor_number(tensor, index)),
                     stw_document_number(imaginary));
}

/* A double would round a large integer, and Jansson has no unsigned ones. */
static json_t *unsigned_element(uint64_t value) {
    return value <= INT64_MAX ? json_integer((json_int_t)value) : json_sprintf("%" PRIu64, value);
}

static json_t *element(const stw_tensor *tensor, size_t index) {
    const void *data = stw_tensor_data(tensor);
    double number = stw_tensor_number(tensor, index);
    switch (stw_tensor_dtype(tensor)) {
    case STW_STRING: {
        const stw_bytes *bytes = (const stw_bytes *)data + index;
        return stw_document_bytes(bytes->data, bytes->size);
    }
    case STW_BOOL: return json_boolean(number != 0);
    case STW_INT64: return json_integer(((const int64_t *)data)[index]);
    case STW_UINT64: return unsigned_element(((const uint64_t *)data)[index]);
    case STW_INT8:
    case STW_INT16:
    case STW_INT32:
    case STW_UINT8:
    case STW_UINT16:
    case STW_UINT32: return json_integer((json_int_t)number);
    case STW_COMPLEX64:
    case STW_COMPLEX128: return complex_element(tensor, index);
    default: return stw_document_number(number);
    }
}

static void describe_range(const stw_tensor *tensor, json_t *out) {
    double least = NAN, most = NAN, sum = 0;
    size_t count = stw_tensor_count(tensor), not_finite = 0;
    for (size_t i = 0; i < count; i++) {
        double number = stw_tensor_number(tensor, i);
        least = fmin(least, number);
        most = fmax(most, number);
        sum += number;
        if (!isfinite(number)) not_finite++;
    }
    stw_document_set(out, "min", stw_document_number(least));
    stw_document_set(out, "max", stw_document_number(most));
    stw_document_set(out, "mean", stw_document_number(sum / (double)count));
    stw_document_set(out, "not_finite", json_integer((json_int_t)not_finite));
}

stw_status *stw_cli_describe_tensor(const char *prefix, const char *name, size_t most_values,
                                    json_t *out) {
    stw_bundle *bundle;
    STW_TRY(stw_bundle_open(prefix, &bundle));
    const stw_tensor_info *info = stw_bundle_find(bundle, name);
    stw_tensor *tensor = NULL;
    stw_status *status = info ? stw_bundle_read(bundle, name, &tensor)
                              : stw_status_format(STW_NOT_FOUND,
                                                  "'%s' has no tensor '%s'; `steward inspect` "
                                                  "lists the tensors of a checkpoint",
                                                  prefix, name);
    if (!status) json_object_update_new(out, stw_document_tensor_info(info));
    stw_bundle_close(bundle);
    STW_TRY(status);

    size_t count = stw_tensor_count(tensor);
    stw_dtype dtype = stw_tensor_dtype(tensor);
    stw_document_set(out, "count", json_integer((json_int_t)count));
    if (count > 1 && dtype != STW_STRING && dtype != STW_COMPLEX64 && dtype != STW_COMPLEX128)
        describe_range(tensor, out);
    json_t *values = stw_document_set(out, "values", json_array());
    for (size_t i = 0; i < count && i < most_values; i++)
        stw_document_add(values, element(tensor, i));
    stw_tensor_destroy(tensor);
    return NULL;
}

/* Prints the values with a line for each row of the last axis. */
void stw_cli_print_tensor(const json_t *document) {
    stw_document_print_fields(
        document, STW_KEYS("name", "dtype", "shape", "min", "max", "mean", "not_finite"));
    const json_t *shape = json_object_get(document, "shape");
    const json_t *values = json_object_get(document, "values");
    size_t rank = json_array_size(shape), shown = json_array_size(values);
    size_t row_length = rank > 0 ? (size_t)json_integer_value(json_array_get(shape, rank - 1)) : 1;
    stw_cli_print("values:");
    for (size_t i = 0; i < shown; i++) {
        char *text = stw_document_show(json_array_get(values, i));
        (void)printf("  %s%s", text, (i + 1) % row_length == 0 || i + 1 == shown ? "\n" : "");
        free(text);
    }
    size_t count = (size_t)json_integer_value(json_object_get(document, "count"));
    if (shown < count) stw_cli_print("  ... and %zu more, which --json shows", count - shown);
}
