/* The types that both Steward and safetensors have. */
#include <string.h>

#include "format/safetensors.h"

static const char *const types[] = {
    [STW_BOOL] = "BOOL",
    [STW_COMPLEX64] = "C64",
    [STW_UINT8] = "U8",
    [STW_INT8] = "I8",
    [STW_UINT16] = "U16",
    [STW_INT16] = "I16",
    [STW_UINT32] = "U32",
    [STW_INT32] = "I32",
    [STW_UINT64] = "U64",
    [STW_INT64] = "I64",
    [STW_FLOAT16] = "F16",
    [STW_BFLOAT16] = "BF16",
    [STW_FLOAT32] = "F32",
    [STW_FLOAT64] = "F64",
    [STW_FLOAT8_E5M2] = "F8_E5M2",
    [STW_FLOAT8_E4M3FN] = "F8_E4M3",
};

stw_dtype stw_safetensors_dtype(const char *type) {
    for (size_t i = 0; i < STW_COUNT(types); i++)
        if (types[i] && strcmp(types[i], type) == 0) return (stw_dtype)i;
    return STW_NO_DTYPE;
}

const char *stw_safetensors_type(stw_dtype dtype) {
    return (size_t)dtype < STW_COUNT(types) ? types[dtype] : NULL;
}
