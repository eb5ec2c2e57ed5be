/* A plan maps a call's bindings to the arguments of TF_SessionRun. Plans are cached and
 * immutable. */
#ifndef STW_TENSORFLOW_PLAN_H
#define STW_TENSORFLOW_PLAN_H

#include "tensorflow/model.h"

/* Tensors, each with the index of its binding. */
typedef struct stw_tf_slots {
    TF_Output *outputs;
    size_t *bindings;
    size_t count;
} stw_tf_slots;

typedef struct stw_tf_plan {
    stw_tf_slots feeds;
    stw_tf_slots fetches;
    stw_tf_slots echoes;  /* fetches of what is fed, which TensorFlow refuses */
    stw_tf_slots repeats; /* fetches of what is fetched already */
    stw_tf_ops targets;
    bool has_procedures;
    stw_tf_pool pool;
} stw_tf_plan;

/* Lends the plan of `call` for the model's life. It takes the model's mutex itself. */
STW_MUST_USE stw_status *stw_tf_plan_for(stw_tf_model *model, const stw_call *call,
                                         const stw_tf_plan **out);

void stw_tf_plans_free(stw_tf_model *model);

static inline const stw_tf_endpoint *stw_tf_bound(const stw_binding *binding) {
    return (const stw_tf_endpoint *)binding->endpoint;
}

#endif
