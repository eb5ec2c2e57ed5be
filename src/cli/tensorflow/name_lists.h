/* Stores a list of names for some of a model's inputs, as a JSON object such as {"y": ["a", "b"]}.
 */
#ifndef STW_CLI_TENSORFLOW_NAME_LISTS_H
#define STW_CLI_TENSORFLOW_NAME_LISTS_H

#include <jansson.h>

#include <steward/engine.h>

/* Where one kind of list is kept. tensorflow/extras.h has the values. */
typedef struct stw_name_store {
    const char *state; /* in a checkpoint */
    const char *file;  /* in a SavedModel */
} stw_name_store;

/* Reads the lists in `checkpoint`, which may be NULL, or else those in the model. With neither,
 * `out` is an empty object. The caller owns `out`, also after a failure. */
STW_MUST_USE stw_status *stw_name_lists_read(const stw_name_store *store, const char *model,
                                             const char *checkpoint, json_t **out);

/* Stores `lists` with each checkpoint, and gives their checksum, or 0 if there are none. */
STW_MUST_USE stw_status *stw_name_lists_track(const stw_name_store *store, const json_t *lists,
                                              stw_engine *engine, uint64_t *out_checksum);

#endif
