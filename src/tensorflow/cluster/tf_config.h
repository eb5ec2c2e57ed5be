/* Parses the JSON of TF_CONFIG, in every form that TensorFlow accepts. cluster.c interprets it. */
#ifndef STW_TENSORFLOW_CLUSTER_TF_CONFIG_H
#define STW_TENSORFLOW_CLUSTER_TF_CONFIG_H

#include "tensorflow/pool.h"

typedef struct stw_tf_job {
    const char *name;
    const char **addresses; /* by index */
    size_t count;
} stw_tf_job;

typedef struct stw_tf_config {
    stw_tf_job chief, master, worker, ps, evaluator; /* "master" is an older name for the chief */
    size_t task_count;                               /* of all jobs */
    const char *type;                                /* of this task; NULL if it is not given */
    int index;
} stw_tf_config;

#define STW_TF_CONFIG_EXAMPLE                                                                      \
    "{\"cluster\": {\"chief\": [\"127.0.0.1:2222\"], \"ps\": [\"127.0.0.1:2223\"]}, "              \
    "\"task\": {\"type\": \"ps\", \"index\": 0}}"

/* The texts in `out` belong to `pool`. */
STW_MUST_USE stw_status *stw_tf_config_parse(const char *text, stw_tf_pool *pool,
                                             stw_tf_config *out);

#endif
