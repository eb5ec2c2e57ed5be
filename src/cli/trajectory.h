/* What a run's checkpoints held and what it reported, step by step, so that `steward check` can
 * compare later runs with it. It keeps checksums, and no tensors. */
#ifndef STW_CLI_TRAJECTORY_H
#define STW_CLI_TRAJECTORY_H

#include "base/map.h"
#include "base/memory.h"

/* It starts as {0}. */
typedef struct stw_trajectory {
    STW_ARRAY(struct stw_series *) series; /* one for each name, in order of appearance */
    stw_map tensors;
    stw_map values;
    size_t tensor_count;
} stw_trajectory;

void stw_trajectory_free(stw_trajectory *self);

/* These two add to the current step. If a value is reported twice, the last one counts. */
STW_MUST_USE stw_status *stw_trajectory_add_value(stw_trajectory *self, const char *name,
                                                  int64_t bits);
STW_MUST_USE stw_status *stw_trajectory_add_checkpoint(stw_trajectory *self, const char *directory);

/* Drops what was added to the current step. */
void stw_trajectory_discard(stw_trajectory *self);

/* Ends the current step, and keeps it as number `index`. */
STW_MUST_USE stw_status *stw_trajectory_record(stw_trajectory *self, size_t index);

/* Ends the current step, and adds a line to `out` for each difference from number `index`. A value
 * other than the loss that differs before any resume, as a timing does, is left out from then on.
 */
STW_MUST_USE stw_status *stw_trajectory_compare(stw_trajectory *self, size_t index, bool is_resumed,
                                                stw_names *out);

/* Returns the names of the compared values, or with `are_left_out` of the excluded ones, as "a, b".
 * Returns NULL if there are none. */
const char *stw_trajectory_list_values(const stw_trajectory *self, bool are_left_out);

#endif
