/* The constants of --feed and --eval-feed, such as a training flag or a rate. */
#ifndef STW_CLI_TENSORFLOW_FEEDS_H
#define STW_CLI_TENSORFLOW_FEEDS_H

#include "cli/tensorflow/computation.h"

/* Parses each INPUT=VALUE of `texts`, and moves that input from the computation's `inputs` to its
 * `feeds`. */
STW_MUST_USE stw_status *stw_computation_add_feeds(const stw_engine *engine,
                                                   const stw_flag_list *texts,
                                                   stw_computation *computation);

#endif
