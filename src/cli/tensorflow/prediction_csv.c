/* Predictions as CSV. After the header, each output has a column for its predicted class, if it has
 * classes, and a column for each value. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/memory.h"
#include "cli/tensorflow/prediction_format.h"
#include "data/number.h"

typedef struct {
    FILE *stream;
    bool has_cells;
} line;

/* ---- Cells ---- */

static FILE *next_cell(line *self) {
    if (self->has_cells) (void)fputc(',', self->stream);
    self->has_cells = true;
    return self->stream;
}

/* Whether a spreadsheet would run the cell as a formula, which it does even in quotes. A signed
 * number, such as -1, is harmless. */
static bool is_formula(stw_bytes text) {
    if (text.size == 0 || !*text.data || !strchr("=+-@\t\r", *text.data)) return false;
    bool is_number = text.size > 1 && strchr("+-", *text.data);
    for (size_t i = 1; is_number && i < text.size; i++)
        is_number = strchr("0123456789.", text.data[i]);
    return !is_number;
}

static void write_text(line *self, stw_bytes text) {
    FILE *stream = next_cell(self);
    (void)fputs(is_formula(text) ? "\"'" : "\"", stream);
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '"') (void)fputc('"', stream);
        (void)fputc(text.data[i], stream);
    }
    (void)fputc('"', stream);
}

static void write_name(line *self, const char *name) {
    write_text(self, (stw_bytes){name, strlen(name)});
}

/* Writes enough digits for the value to be read back bit for bit. */
static void write_value(line *self, const stw_tensor *batch, size_t index) {
    stw_dtype dtype = stw_tensor_dtype(batch);
    const char *value = (const char *)stw_tensor_data(batch) + index * stw_dtype_size(dtype);
    if (dtype == STW_STRING)
        write_text(self, ((const stw_bytes *)stw_tensor_data(batch))[index]);
    else
        (void)fputs(stw_number_describe((stw_encoding){.dtype = dtype}, value).text,
                    next_cell(self));
}

/* ---- Classes ---- */

static const char *class_name(const stw_prediction_output *output, size_t index) {
    return json_string_value(json_array_get(output->classes, index));
}

/* The first of equal scores wins, as in NumPy's argmax. NaN gives no class. */
static const char *predicted_class(const stw_prediction_output *output, size_t row) {
    size_t first = row * output->width, best = 0;
    double highest = -INFINITY;
    for (size_t i = 0; i < output->width; i++) {
        double score = stw_tensor_number(output->batch, first + i);
        if (isnan(score)) return "";
        if (score > highest) highest = score, best = i;
    }
    return class_name(output, output->width == 1 ? highest > output->threshold : best);
}

/* ---- Rows ---- */

static void write_titles(line *self, const stw_prediction_output *output) {
    if (output->label) write_name(self, output->label);
    for (size_t i = 0; i < output->width; i++) {
        if (output->label)
            write_name(self, stw_cli_format("%s/%s", output->label,
                                            class_name(output, output->width == 1 ? 1 : i)));
        else if (output->width == 1)
            write_name(self, output->name);
        else
            write_name(self, stw_cli_format("%s/%zu", output->name, i));
    }
}

static stw_status *begin(const stw_prediction_table *table) {
    line header = {.stream = table->stream};
    for (size_t i = 0; i < table->count; i++) write_titles(&header, &table->outputs[i]);
    (void)fputc('\n', table->stream);
    return NULL;
}

static void write_row(const stw_prediction_table *table, size_t row) {
    line cells = {.stream = table->stream};
    for (size_t i = 0; i < table->count; i++) {
        const stw_prediction_output *output = &table->outputs[i];
        if (output->label) write_name(&cells, predicted_class(output, row));
        for (size_t j = 0; j < output->width; j++)
            write_value(&cells, output->batch, row * output->width + j);
    }
    (void)fputc('\n', table->stream);
}

/* The empty cells are quoted, or a single column would give a blank line, which readers skip. */
static stw_status *write_gap(const stw_prediction_table *table) {
    line cells = {.stream = table->stream};
    for (size_t i = 0; i < table->count; i++)
        for (size_t j = 0; j < table->outputs[i].width + (table->outputs[i].label != NULL); j++)
            write_name(&cells, "");
    (void)fputc('\n', table->stream);
    return NULL;
}

const stw_prediction_format stw_csv_predictions = {begin, write_row, write_gap, NULL};
