/* Adds ops to a model's graph. An error sticks in the builder, and later calls do nothing. */
#ifndef STW_TENSORFLOW_BUILDER_H
#define STW_TENSORFLOW_BUILDER_H

#include "tensorflow/model.h"

#define STW_TF_PREFIX "steward/"

/* For ops that only serve this process's runs. Exports leave them out. */
#define STW_TF_RUN_PREFIX STW_TF_PREFIX "run/"

typedef struct stw_tf_builder {
    stw_tf_model *model;
    const char *prefix;
    const char *device; /* or NULL; in a cluster, relative to this process's task */
    stw_status *status;
} stw_tf_builder;

/* An op to add. Only the type is required: TensorFlow infers the attributes that follow from the
 * inputs. */
typedef struct stw_tf_node {
    const char *type;
    const char *name;      /* after the prefix; the type by default */
    TF_Output inputs[3];   /* up to the first without an op */
    const TF_Output *list; /* an input that is a list */
    size_t list_count;
    bool list_first; /* the list comes before the other inputs */
    TF_Operation *const *after;
    size_t after_count;
    stw_dtype dtype;
    const TF_DataType *dtypes;
    size_t dtype_count;
    Stw__AttrValue__Tensor *value;
    const char *flag; /* a boolean attribute */
    bool flag_value;
} stw_tf_node;

/* Gives the op's first output, whose op is NULL after an error. */
TF_Output stw_tf_add(stw_tf_builder *builder, const stw_tf_node *node);
#define STW_TF_ADD(builder, ...) stw_tf_add((builder), &(stw_tf_node){.type = __VA_ARGS__})

/* Adds a NoOp that depends on all of `ops`, as tf.group() does. */
TF_Operation *stw_tf_add_group(stw_tf_builder *builder, const char *name, const stw_tf_ops *ops);

TF_Output stw_tf_add_string(stw_tf_builder *builder, const char *text);
TF_Output stw_tf_add_strings(stw_tf_builder *builder, const char *const *texts, size_t count);
TF_Output stw_tf_add_zeros(stw_tf_builder *builder, const stw_tensor_info *like);
TF_Output stw_tf_add_integers(stw_tf_builder *builder, const int64_t *values, size_t count);

/* These work on resource and reference variables. The read follows the ops `after`, unless that is
 * NULL. */
TF_Output stw_tf_add_read(stw_tf_builder *builder, const stw_tf_variable *variable,
                          const stw_tf_ops *after);
TF_Operation *stw_tf_add_assign(stw_tf_builder *builder, const stw_tf_variable *variable,
                                TF_Output value);

/* Adds 1 to an int64 resource variable once `after` have run, and then reads it. */
TF_Output stw_tf_add_count(stw_tf_builder *builder, const stw_tf_variable *variable,
                           const stw_tf_ops *after);

/* Returns an unused op name that lasts as long as the model, or NULL after an error. */
const char *stw_tf_unique_name(stw_tf_builder *builder, const char *name);

/* Keeps a copy of the procedure, and lends a name that a run can have as its target. */
STW_MUST_USE stw_status *stw_tf_name_procedure(stw_tf_builder *builder,
                                               const stw_tf_procedure *procedure, const char *name,
                                               const char **out_name);

/* Takes `status`, and keeps it as the builder's error unless there is an earlier one. */
void stw_tf_keep_error(stw_tf_builder *builder, stw_status *status);

#endif
