/* Resolves the METRIC of --keep-best or --lr-metric to an output and a direction. */
#ifndef STW_CLI_TENSORFLOW_RANKING_H
#define STW_CLI_TENSORFLOW_RANKING_H

#include "cli/tensorflow/computation.h"

typedef struct stw_ranking {
    const char *name; /* as it is reported to the session, such as "eval/accuracy" */
    size_t metric;    /* its index in the evaluation's metrics */
    bool higher_is_better;
} stw_ranking;

/* `text` is METRIC, min:METRIC or max:METRIC. */
STW_MUST_USE stw_status *stw_ranking_parse(const char *text, const stw_computation *evaluation,
                                           stw_ranking *out);

#endif
