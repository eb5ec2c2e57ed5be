/* The class names of a model's inputs, as a JSON object such as {"y": ["cat", "dog"]}. */
#ifndef STW_CLI_TENSORFLOW_CLASSES_H
#define STW_CLI_TENSORFLOW_CLASSES_H

#include <jansson.h>

#include <steward/engine.h>

#include "cli/data_flags.h"

/* Gives those of the `checkpoint`, which may be NULL, or else those of the model, or else an empty
 * object. The caller owns it, also after a failure. */
STW_MUST_USE stw_status *stw_classes_read(const char *model, const char *checkpoint, json_t **out);

/* Adds the lists that --classes spells out. If the names `are_fixed`, as a trained model's are, it
 * refuses another list than the one that is there, and a flag without one where none is. */
STW_MUST_USE stw_status *stw_classes_add_flags(json_t *classes, const stw_flag_list *flags,
                                               bool are_fixed);

/* Whether --classes names the input. */
bool stw_classes_are_flagged(const stw_flag_list *flags, const char *input);

/* Has `input` read class names: its list in `classes`, or without one those of its files. */
void stw_classes_apply(const json_t *classes, stw_data_input *input);

/* Adds the list that input `index` of `dataset` has, if it has one. */
void stw_classes_add_found(json_t *classes, const char *input, const stw_dataset *dataset,
                           size_t index);

/* Stores them with each checkpoint, and gives their checksum, which is 0 if there are none. */
STW_MUST_USE stw_status *stw_classes_track(const json_t *classes, stw_engine *engine,
                                           uint64_t *out_checksum);

#endif
