/* What the command runs on each batch: a signature, or the ops and tensors of a bare graph. */
#ifndef STW_CLI_TENSORFLOW_COMPUTATION_H
#define STW_CLI_TENSORFLOW_COMPUTATION_H

#include <steward/run.h>
#include <steward/tensorflow.h>

#include "cli/train.h"

#define STW_LOSS "loss"

/* An input, or an output that is followed as a curve. */
typedef struct stw_port {
    stw_tensor_info info; /* under the name that users see */
    const char *tensor;   /* the engine's name */
    size_t element;       /* of an output, from 1; 0 for the mean of them all */
} stw_port;

typedef struct stw_feed {
    stw_port port;
    stw_tensor *value;
    const char *text; /* of the value, the same however it was typed */
} stw_feed;

typedef struct stw_computation {
    const char *title;  /* for messages, such as "signature 'train'" */
    const char *target; /* NULL if fetching the metrics is all */
    bool is_signature;
    stw_port *inputs; /* those that take data */
    size_t input_count;
    stw_feed *feeds;
    size_t feed_count;
    const char *feed_flag;
    stw_port *metrics; /* the loss is called STW_LOSS, whatever the model calls it; single elements
                          come last */
    size_t metric_count;
    stw_footprint footprint;
} stw_computation;

STW_MUST_USE stw_status *stw_computation_for_training(const stw_engine *engine,
                                                      const stw_train_flags *flags,
                                                      stw_computation *out);

/* `has_weights` says whether the data has sample weights. */
STW_MUST_USE stw_status *stw_computation_for_evaluation(const stw_engine *engine,
                                                        const stw_train_flags *flags,
                                                        bool has_weights, stw_computation *out);

/* Its `metrics` are the outputs to write, whole. */
STW_MUST_USE stw_status *stw_computation_for_prediction(const stw_engine *engine,
                                                        const stw_train_flags *flags,
                                                        stw_computation *out);

/* NULL if the model has none of that name. */
const stw_signature *stw_cli_find_signature(const stw_engine *engine, const char *name);

/* The INPUT of "INPUT=...". A placeholder may be called by its tensor, as in "x:0". */
const char *stw_cli_input_name(const char *pair);

/* NULL if none has that name. */
const stw_port *stw_ports_find(const stw_port *ports, size_t count, const char *name);

/* Makes `run` the computation on `inputs`, of which there is one for each of its own. */
void stw_computation_prepare(const stw_computation *self, const stw_tensor *const *inputs,
                             stw_run *run);

/* A metric's value after that run. */
double stw_computation_result(const stw_computation *self, const stw_run *run, size_t metric);

#endif
