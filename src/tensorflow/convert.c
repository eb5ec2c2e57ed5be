#include "tensorflow/convert.h"

#include <stdlib.h>
#include <string.h>
#include <tensorflow/c/tf_tstring.h>

#include "base/options.h"
#include "base/proto.h"
#include "base/thread.h"
#include "config.pb-c.h"

enum { TENSOR_ALIGNMENT = 64 };

static void free_strings(void *data, size_t size, void *unused) {
    (void)unused;
    TF_TString *strings = data;
    for (size_t i = 0; i < size / sizeof *strings; i++) TF_StringDealloc(&strings[i]);
    free(strings);
}

static stw_status *from_strings(const stw_bytes *from, size_t count, int rank, const int64_t *dims,
                                TF_Tensor **out) {
    void *memory;
    size_t size = count * sizeof(TF_TString);
    if (posix_memalign(&memory, TENSOR_ALIGNMENT, size ? size : 1)) return stw_out_of_memory();
    TF_TString *strings = memory;
    for (size_t i = 0; i < count; i++) {
        TF_StringInit(&strings[i]);
        if (from[i].size > 0) TF_StringCopy(&strings[i], from[i].data, from[i].size);
    }
    *out = TF_NewTensor(TF_STRING, dims, rank, strings, size, free_strings, NULL);
    return *out ? NULL : stw_out_of_memory();
}

stw_status *stw_tf_tensor_allocate(const stw_tensor_info *info, size_t size, TF_Tensor **out,
                                   void **out_data) {
    *out = TF_AllocateTensor((TF_DataType)info->dtype, info->dims, info->rank, size);
    *out_data = *out && size > 0 ? TF_TensorData(*out) : NULL;
    return *out && (*out_data || size == 0) ? NULL : stw_out_of_memory();
}

stw_status *stw_tf_tensor_from(const stw_tensor *tensor, TF_Tensor **out) {
    stw_dtype dtype = stw_tensor_dtype(tensor);
    int rank = stw_tensor_rank(tensor);
    const int64_t *dims = stw_tensor_dims(tensor);
    if (dtype == STW_STRING)
        return from_strings(stw_tensor_data(tensor), stw_tensor_count(tensor), rank, dims, out);

    size_t size = stw_tensor_byte_size(tensor);
    void *data;
    STW_TRY(stw_tf_tensor_allocate(&(stw_tensor_info){NULL, dtype, rank, dims}, size, out, &data));
    if (size > 0) memcpy(data, stw_tensor_data(tensor), size);
    return NULL;
}

stw_status *stw_tf_tensor_from_text(const char *text, TF_Tensor **out) {
    return from_strings(&(stw_bytes){text, strlen(text)}, 1, 0, NULL, out);
}

static stw_status *copy_elements(const TF_Tensor *from, stw_tensor *to) {
    size_t count = stw_tensor_count(to);
    if (count == 0) return NULL;
    if (stw_tensor_dtype(to) != STW_STRING) {
        memcpy(stw_tensor_mutable_data(to), TF_TensorData(from), stw_tensor_byte_size(to));
        return NULL;
    }
    const TF_TString *strings = TF_TensorData(from);
    for (size_t i = 0; i < count; i++)
        STW_TRY(stw_tensor_set_string(to, i, TF_StringGetDataPointer(&strings[i]),
                                      TF_StringGetSize(&strings[i])));
    return NULL;
}

static void release_tensor(void *tensor) {
    TF_DeleteTensor(tensor);
}

stw_tensor_info stw_tf_tensor_info(const TF_Tensor *tensor, int64_t dims[STW_MAX_RANK]) {
    int rank = TF_NumDims(tensor);
    for (int i = 0; i < rank && i < STW_MAX_RANK; i++) dims[i] = TF_Dim(tensor, i);
    return (stw_tensor_info){NULL, (stw_dtype)TF_TensorType(tensor), rank, dims};
}

stw_status *stw_tf_tensor_take(TF_Tensor *tensor, stw_tensor **out) {
    int64_t dims[STW_MAX_RANK];
    stw_tensor_info info = stw_tf_tensor_info(tensor, dims);
    stw_status *status;
    /* A buffer that a variable, a queue or a constant still holds cannot be moved. A scalar is
     * quicker to copy. */
    if (info.dtype != STW_STRING && info.rank > 0 && TF_TensorMaybeMove(tensor)) {
        status = stw_tensor_wrap(info.dtype, info.rank, dims, TF_TensorData(tensor), release_tensor,
                                 tensor, out);
        if (!status) return NULL;
    } else {
        status = stw_tensor_create(info.dtype, info.rank, dims, out);
        if (!status) status = copy_elements(tensor, *out);
    }
    TF_DeleteTensor(tensor);
    if (status) {
        stw_tensor_destroy(*out);
        *out = NULL;
    }
    return status;
}

/* Sets an optional field unless the value is 0. Steward's message is appended to the user's
 * serialized one, so a field that is set overrides the user's. */
#define SET(message, field, value) ((message).has_##field = ((message).field = (value)) != 0)

/* Sets the intra-op threads to the number of cores. That is TensorFlow's default too, but its
 * restore op reads on one thread unless the count is explicit. */
static stw_status *pack_default_threads(const stw_session_config *config, stw_buffer *out) {
    if (stw_is_given(config->target) || getenv("TF_NUM_INTRAOP_THREADS")) return NULL;
    Stw__ConfigProto message = STW__CONFIG_PROTO__INIT;
    SET(message, intra_op_threads, stw_core_count());
    return stw_proto_pack(&message.base, out);
}

stw_status *stw_tf_pack_config(const stw_session_config *config, stw_buffer *out) {
    Stw__ConfigProto message = STW__CONFIG_PROTO__INIT;
    SET(message, intra_op_threads, config->intra_op_threads);
    SET(message, inter_op_threads, config->inter_op_threads);
    /* Otherwise the process's first session decides the count for all. */
    SET(message, use_per_session_threads, config->inter_op_threads > 0);
    SET(message, allow_soft_placement, config->allow_soft_placement);
    SET(message, log_device_placement, config->log_device_placement);
    SET(message, operation_timeout_ms, config->operation_timeout_ms);

    Stw__ConfigProto__Gpu gpu = STW__CONFIG_PROTO__GPU__INIT;
    if (SET(gpu, allow_growth, config->allow_gpu_growth)) message.gpu = &gpu;

    Stw__ConfigProto__DeviceCount cpus = STW__CONFIG_PROTO__DEVICE_COUNT__INIT, *counts = &cpus;
    cpus.key = "CPU";
    message.device_count = &counts;
    if (SET(cpus, value, config->cpu_devices)) message.n_device_count = 1;

    STW_TRY(pack_default_threads(config, out));
    STW_TRY(stw_buffer_append(out, config->serialized, config->serialized_size));
    return stw_proto_pack(&message.base, out);
}

stw_status *stw_tf_pack_run_options(const stw_run_options *options, stw_buffer *out) {
    Stw__RunOptions message = STW__RUN_OPTIONS__INIT;
    SET(message, trace_level, (int32_t)options->trace_level);
    SET(message, timeout_ms, options->timeout_ms);
    SET(message, inter_op_thread_pool, options->inter_op_thread_pool);
    SET(message, output_partition_graphs, options->output_partition_graphs);
    SET(message, report_allocations_upon_oom, options->report_tensor_allocations_upon_oom);
    STW_TRY(stw_buffer_append(out, options->serialized, options->serialized_size));
    return stw_proto_pack(&message.base, out);
}
