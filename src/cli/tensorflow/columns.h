/* The names of the CSV columns that each input was trained on. A file that has the same columns in
 * another order would otherwise give wrong results in silence. */
#ifndef STW_CLI_TENSORFLOW_COLUMNS_H
#define STW_CLI_TENSORFLOW_COLUMNS_H

#include "cli/tensorflow/input_pipeline.h"

/* Returns those that the pipeline reads, as in name_lists.h. The caller owns them. */
json_t *stw_columns_of(const stw_pipeline *pipeline);

/* As stw_name_lists_read() and stw_name_lists_track(). */
STW_MUST_USE stw_status *stw_columns_read(const char *model, const char *checkpoint, json_t **out);
STW_MUST_USE stw_status *stw_columns_track(const json_t *columns, stw_engine *engine);

/* Fails if the pipeline gives an input its `trained` columns in another order. */
STW_MUST_USE stw_status *stw_columns_check(const json_t *trained, const stw_pipeline *pipeline);

#endif
