/* What the command runs on each batch: a signature, or the ops and tensors of a bare graph. */
#ifndef STW_CLI_TENSORFLOW_COMPUTATION_H
#define STW_CLI_TENSORFLOW_COMPUTATION_H

#include <steward/run.h>
#include <steward/tensorflow.h>

#include "cli/train.h"

#define STW_LOSS "loss"

/* An input of a computation, or an output that is logged as a metric. */
typedef struct stw_port {
    stw_tensor_info info; /* under the name that users see */
    const char *tensor;   /* the engine's name */
    size_t element;       /* which element of an output, from 1; 0 for the mean of all */
} stw_port;

/* An input that gets the same constant in every step. */
typedef struct stw_feed {
    stw_port port;
    stw_tensor *value;
    const char *text; /* the value's canonical spelling */
} stw_feed;

typedef struct stw_computation {
    const char *title;  /* for messages, such as "signature 'train'" */
    const char *target; /* the op or signature to run; NULL to only fetch the metrics */
    bool is_signature;
    stw_port *inputs; /* those that take data */
    size_t input_count;
    stw_feed *feeds;
    size_t feed_count;
    const char *feed_flag;
    /* The loss is called STW_LOSS, whatever the model calls it. Single elements come last. */
    stw_port *metrics;
    size_t metric_count;
    stw_footprint footprint;
} stw_computation;

/* Returns NULL if the model has no signature of that name. */
const stw_signature *stw_cli_find_signature(const stw_engine *engine, const char *name);

/* Returns the INPUT of "INPUT=...", without the ":0" of a tensor's name such as "x:0". */
const char *stw_cli_input_name(const char *pair);

/* Returns NULL if no port has that name. */
const stw_port *stw_ports_find(const stw_port *ports, size_t count, const char *name);

/* Fills `run` with the computation's feeds, fetches and target. `inputs` has a tensor for each of
 * self->inputs. */
void stw_computation_prepare(const stw_computation *self, const stw_tensor *const *inputs,
                             stw_run *run);

/* Returns a metric's value, once `run` has been executed. */
double stw_computation_result(const stw_computation *self, const stw_run *run, size_t metric);

#endif
