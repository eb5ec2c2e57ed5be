/* What `steward train` commits with each checkpoint about the run itself. */
#ifndef STW_CLI_RUN_RECORD_H
#define STW_CLI_RUN_RECORD_H

#include <stdint.h>

#define STW_RUN_RECORD "steward/train"

/* In place of the seed, for rows that are not shuffled. */
enum { STW_NO_SHUFFLE = -1 };

/* Evaluation's curves go into this subdirectory under training's tags, so TensorBoard draws both on
 * one chart. */
#define STW_EVAL_DIRECTORY "eval"

/* A cluster's evaluator task writes its curves here. */
#define STW_EVALUATOR_DIRECTORY "evaluator"

/* How a run ended, as 0.1.0 recorded it. Its checkpoints hold the ending nowhere else. */
enum { STW_RECORDED_INPUT_END = 1, STW_RECORDED_PATIENCE_END = 2 };

/* Checkpoints store the struct's bytes, so it has no padding and its size is fixed. Track anything
 * new under a new name. */
typedef struct stw_run_record {
    /* These four are 0 for a model that reads its own input. For an exported dataset, `batch_size`
     * and `rows` are 0. */
    int64_t batch_size;
    int64_t seed;
    int64_t rows;
    int64_t input_count;
    uint64_t ranking_data; /* the evaluation data's fingerprint if it picks the best, or else 0 */
    int64_t last_step;     /* or STW_DEFAULT */
    int64_t ending;        /* 0, or one of the two above */
} stw_run_record;

#endif
