/* The file formats that `steward predict` writes. The caller checks ferror() for write errors. */
#ifndef STW_CLI_TENSORFLOW_PREDICTION_FORMAT_H
#define STW_CLI_TENSORFLOW_PREDICTION_FORMAT_H

#include <jansson.h>
#include <stdio.h>

#include <steward/tensor.h>

enum { STW_MOST_ROW_AXES = 31 };

typedef struct stw_prediction_output {
    const char *name;
    stw_dtype dtype;
    int rank; /* of a row, as are `dims` */
    int64_t dims[STW_MOST_ROW_AXES];
    size_t width;            /* the values in a row */
    const stw_tensor *batch; /* the latest */

    const char *label;     /* the input whose class it predicts, or NULL */
    const json_t *classes; /* their names: one for each value, or two for a lone score */
    double threshold;      /* a lone score above this means the second class */
} stw_prediction_output;

typedef struct stw_prediction_table {
    FILE *stream;
    stw_prediction_output *outputs;
    size_t count;
} stw_prediction_table;

typedef struct stw_prediction_format {
    /* Called once the outputs' shapes are known. Fails if the format cannot hold them. */
    stw_status *(*begin)(const stw_prediction_table *table);
    /* Writes a row of the outputs' batches. */
    void (*write_row)(const stw_prediction_table *table, size_t row);
    /* Writes a blank row for a row of the data that was dropped, or was not held out. */
    stw_status *(*write_gap)(const stw_prediction_table *table);
    /* Optional. */
    stw_status *(*end)(const stw_prediction_table *table, int64_t rows);
} stw_prediction_format;

extern const stw_prediction_format stw_npy_predictions;
extern const stw_prediction_format stw_csv_predictions;

#endif
