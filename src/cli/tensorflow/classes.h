/* The class names of a model's inputs, as a JSON object such as {"y": ["cat", "dog"]}. */
#ifndef STW_CLI_TENSORFLOW_CLASSES_H
#define STW_CLI_TENSORFLOW_CLASSES_H

#include <jansson.h>

#include <steward/engine.h>

#include "cli/data_flags.h"

/* As stw_name_lists_read(). */
STW_MUST_USE stw_status *stw_classes_read(const char *model, const char *checkpoint, json_t **out);

/* Adds the lists given as --classes INPUT=A,B,C. A trained model's names `are_fixed`: a list must
 * then equal the stored one, and a bare --classes INPUT needs a stored one. */
STW_MUST_USE stw_status *stw_classes_add_flags(json_t *classes, const stw_flag_list *flags,
                                               bool are_fixed);

/* Whether --classes names the input. */
bool stw_classes_are_flagged(const stw_flag_list *flags, const char *input);

/* Makes `input` a column of class names. It uses its list in `classes` or, without one, the names
 * found in its files. */
void stw_classes_apply(const json_t *classes, stw_data_input *input);

/* Adds the class names found for input `index` of `dataset`, unless `classes` already has a list
 * for that input. */
void stw_classes_add_found(json_t *classes, const char *input, const stw_dataset *dataset,
                           size_t index);

/* As stw_name_lists_track(). */
STW_MUST_USE stw_status *stw_classes_track(const json_t *classes, stw_engine *engine,
                                           uint64_t *out_checksum);

#endif
