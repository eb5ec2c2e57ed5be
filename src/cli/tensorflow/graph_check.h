#ifndef STW_CLI_TENSORFLOW_GRAPH_CHECK_H
#define STW_CLI_TENSORFLOW_GRAPH_CHECK_H

#include "cli/tensorflow/computation.h"

/* A graph without signatures does not say how it is meant to be trained. This logs the op and the
 * loss that were chosen, and warns of what a script would usually run or feed as well. */
STW_MUST_USE stw_status *stw_graph_check(const stw_engine *engine, const stw_computation *training);

#endif
