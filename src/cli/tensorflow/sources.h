/* The files of --data or --eval-data, matched to a computation's inputs. */
#ifndef STW_CLI_TENSORFLOW_SOURCES_H
#define STW_CLI_TENSORFLOW_SOURCES_H

#include <jansson.h>

#include "cli/tensorflow/computation.h"

/* Gives a dataset that the caller owns, with the computation's inputs in their order, or NULL if it
 * has no inputs. An input reads class names if --classes names it or `classes` has a list for it.
 * The names found in the files are added to `classes`. */
STW_MUST_USE stw_status *stw_sources_open(const stw_computation *computation,
                                          const stw_flag_list *sources,
                                          const stw_data_flags *reading, json_t *classes,
                                          stw_dataset **out);

#endif
