/* Predictions as .npy: one output, as the array that Keras's predict() returns. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/status.h"
#include "cli/memory.h"
#include "cli/tensorflow/prediction_format.h"
#include "data/number.h"

/* NumPy's letter for the kind of number. */
static char kind_of(stw_dtype dtype) {
    if (dtype == STW_BOOL) return 'b';
    if (!stw_number_is_integer(dtype)) return 'f';
    return *stw_dtype_name(dtype) == 'u' ? 'u' : 'i';
}

/* NumPy has no bfloat16. */
static stw_dtype stored_type(const stw_prediction_output *output) {
    return output->dtype == STW_BFLOAT16 ? STW_FLOAT32 : output->dtype;
}

/* The header has the same size for any number of `rows`, so end() can overwrite it in place. */
static void write_header(const stw_prediction_table *table, int64_t rows) {
    enum { PREFIX_SIZE = 10, ALIGNMENT = 64 };
    const stw_prediction_output *output = table->outputs;
    stw_dtype dtype = stored_type(output);
    const char *shape = stw_cli_format("%20" PRId64 ",", rows);
    for (int i = 0; i < output->rank; i++)
        shape = stw_cli_format("%s %" PRId64 ",", shape, output->dims[i]);
    const char *text = stw_cli_format("{'descr': '<%c%zu', 'fortran_order': False, 'shape': (%s)}",
                                      kind_of(dtype), stw_dtype_size(dtype), shape);
    int size = ((int)strlen(text) + PREFIX_SIZE) / ALIGNMENT * ALIGNMENT + ALIGNMENT - PREFIX_SIZE;
    (void)fprintf(table->stream, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, size & 0xff, size >> 8, size - 1,
                  text);
}

static stw_status *begin(const stw_prediction_table *table) {
    if (table->count > 1) {
        const char *names = NULL;
        for (size_t i = 0; i < table->count; i++)
            names = stw_cli_append(names, table->outputs[i].name);
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "an .npy file holds one output, and there are several (%s): pick "
                                 "one with --output, or write a CSV",
                                 names);
    }
    if (table->outputs->dtype == STW_STRING)
        return stw_status_format(STW_INVALID_ARGUMENT, "output '%s' is text: write a CSV",
                                 table->outputs->name);
    write_header(table, 0);
    return NULL;
}

static void write_number(const stw_prediction_table *table, double number) {
    uint64_t bytes = 0;
    stw_dtype dtype = stored_type(table->outputs);
    stw_number_convert((stw_encoding){.dtype = STW_FLOAT64}, &number, 1, dtype, &bytes);
    (void)fwrite(&bytes, stw_dtype_size(dtype), 1, table->stream);
}

static void write_row(const stw_prediction_table *table, size_t row) {
    const stw_prediction_output *output = table->outputs;
    size_t size = output->width * stw_dtype_size(output->dtype);
    if (stored_type(output) == output->dtype)
        (void)fwrite((const char *)stw_tensor_data(output->batch) + row * size, 1, size,
                     table->stream);
    else
        for (size_t i = 0; i < output->width; i++)
            write_number(table, stw_tensor_number(output->batch, row * output->width + i));
}

static stw_status *write_gap(const stw_prediction_table *table) {
    const stw_prediction_output *output = table->outputs;
    if (stw_number_is_integer(output->dtype))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "output '%s' is %s, which has no NaN for the rows that are left "
                                 "out: write a CSV",
                                 output->name, stw_dtype_name(output->dtype));
    for (size_t i = 0; i < output->width; i++) write_number(table, NAN);
    return NULL;
}

static stw_status *end(const stw_prediction_table *table, int64_t rows) {
    if (fseek(table->stream, 0, SEEK_SET) != 0) return stw_status_from_errno(errno, "cannot write");
    write_header(table, rows);
    return NULL;
}

const stw_prediction_format stw_npy_predictions = {begin, write_row, write_gap, end};
