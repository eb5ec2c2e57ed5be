/* The files of --data or --eval-data, matched to a computation's inputs. */
#ifndef STW_CLI_TENSORFLOW_SOURCES_H
#define STW_CLI_TENSORFLOW_SOURCES_H

#include <jansson.h>

#include "cli/tensorflow/computation.h"

/* Gives a dataset that the caller owns, with the computation's inputs in their order, or NULL if it
 * has none. An input reads class names if --classes says so, or `classes` has a list for it. The
 * lists that are found join `classes`. */
STW_MUST_USE stw_status *stw_sources_open(const stw_computation *computation,
                                          const stw_flag_list *sources,
                                          const stw_data_flags *reading, json_t *classes,
                                          stw_dataset **out);

#endif
