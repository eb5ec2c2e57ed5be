/* Converts Steward's tensors and options to TensorFlow's, and back. All of it is thread-safe. */
#ifndef STW_TENSORFLOW_CONVERT_H
#define STW_TENSORFLOW_CONVERT_H

#include <steward/session.h>

#include "tensorflow/graph.h"

/* A numeric tensor of `size` bytes, in TensorFlow's own memory. The caller deletes `*out`, even on
 * failure. */
STW_MUST_USE stw_status *stw_tf_tensor_allocate(const stw_tensor_info *info, size_t size,
                                                TF_Tensor **out, void **out_data);

/* Copies, since a queue or a variable keeps the buffer that it is fed. */
STW_MUST_USE stw_status *stw_tf_tensor_from(const stw_tensor *tensor, TF_Tensor **out);

/* A string scalar. */
STW_MUST_USE stw_status *stw_tf_tensor_from_text(const char *text, TF_Tensor **out);

/* Takes `tensor`, even on failure. The result shares its memory with nothing. */
STW_MUST_USE stw_status *stw_tf_tensor_take(TF_Tensor *tensor, stw_tensor **out);

/* These append a ConfigProto and a RunOptions message. */
STW_MUST_USE stw_status *stw_tf_pack_config(const stw_session_config *config, stw_buffer *out);
STW_MUST_USE stw_status *stw_tf_pack_run_options(const stw_run_options *options, stw_buffer *out);

/* Returns the tensor's type and shape, with no name. The result points to `dims`, which this
 * fills. */
stw_tensor_info stw_tf_tensor_info(const TF_Tensor *tensor, int64_t dims[STW_MAX_RANK]);

#endif
