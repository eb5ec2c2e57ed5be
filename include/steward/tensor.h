/* Dense row-major arrays in host memory. Any number of threads may read a tensor; a thread that
 * writes to it needs exclusive access. */
#ifndef STEWARD_TENSOR_H
#define STEWARD_TENSOR_H

#include <steward/status.h>

STW_BEGIN_DECLS

/* TensorFlow's numbers. A model or a checkpoint may hold others, which have no size here. */
typedef enum stw_dtype {
    STW_NO_DTYPE = 0,
    STW_FLOAT32 = 1,
    STW_FLOAT64 = 2,
    STW_INT32 = 3,
    STW_UINT8 = 4,
    STW_INT16 = 5,
    STW_INT8 = 6,
    STW_STRING = 7, /* each element is a stw_bytes */
    STW_COMPLEX64 = 8,
    STW_INT64 = 9,
    STW_BOOL = 10,
    STW_QINT8 = 11,
    STW_QUINT8 = 12,
    STW_QINT32 = 13,
    STW_BFLOAT16 = 14,
    STW_QINT16 = 15,
    STW_QUINT16 = 16,
    STW_UINT16 = 17,
    STW_COMPLEX128 = 18,
    STW_FLOAT16 = 19,
    STW_RESOURCE = 20, /* only TensorFlow can decode this */
    STW_VARIANT = 21,  /* and this */
    STW_UINT32 = 22,
    STW_UINT64 = 23,
    STW_FLOAT8_E5M2 = 24,
    STW_FLOAT8_E4M3FN = 25,
} stw_dtype;

#define STW_MAX_RANK 254

typedef struct stw_bytes {
    const char *data;
    size_t size;
} stw_bytes;

/* Describes a tensor without its values. Whoever lends one also lends what it points to. */
typedef struct stw_tensor_info {
    const char *name;
    stw_dtype dtype;
    int rank;            /* -1 if unknown */
    const int64_t *dims; /* [rank]; -1 where unknown */
} stw_tensor_info;

typedef struct stw_tensor stw_tensor;

/* Bytes in one element, or 0 for a type that a stw_tensor cannot hold. Thread-safe. */
STW_API size_t stw_dtype_size(stw_dtype dtype);

/* A static string such as "float32". Thread-safe. */
STW_API const char *stw_dtype_name(stw_dtype dtype);

/* Writes a text such as "float32[?,784]" into the caller's `text`, cut to fit, and returns
 * `text`. Thread-safe. */
STW_API const char *stw_tensor_info_describe(const stw_tensor_info *info, char *text, size_t size);

/* Makes a tensor of zeros or empty strings, which the caller owns. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_tensor_create(stw_dtype dtype, int rank, const int64_t *dims,
                                                   stw_tensor **out);

/* Makes a tensor, which the caller owns, over `data` without copying it. `data` is borrowed until
 * the tensor is destroyed, which then calls `release(user)` if there is one. A failure does not
 * call it. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_tensor_wrap(stw_dtype dtype, int rank, const int64_t *dims,
                                                 void *data, void (*release)(void *user),
                                                 void *user, stw_tensor **out);

/* Makes a deep copy, which the caller owns. Only reads `tensor`. */
STW_API STW_MUST_USE stw_status *stw_tensor_clone(const stw_tensor *tensor, stw_tensor **out);

/* Takes and frees the tensor, once no other thread uses it. */
STW_API void stw_tensor_destroy(stw_tensor *tensor);

/* These only read the tensor, and lend what they return for as long as it lives. */
STW_API stw_dtype stw_tensor_dtype(const stw_tensor *tensor);
STW_API int stw_tensor_rank(const stw_tensor *tensor);
STW_API const int64_t *stw_tensor_dims(const stw_tensor *tensor);
STW_API size_t stw_tensor_count(const stw_tensor *tensor);
STW_API size_t stw_tensor_byte_size(const stw_tensor *tensor);
STW_API const void *stw_tensor_data(const stw_tensor *tensor);

/* Lends the elements for writing. Set strings with stw_tensor_set_string() instead. */
STW_API void *stw_tensor_mutable_data(stw_tensor *tensor);

/* Element `index` as a double, and the real part of a complex one. NaN for a string or an index
 * past the end. Only reads the tensor. */
STW_API double stw_tensor_number(const stw_tensor *tensor, size_t index);

/* Copies `size` bytes into element `index` of a string tensor from stw_tensor_create(), with a
 * NUL after them. Writes to the tensor. */
STW_API STW_MUST_USE stw_status *stw_tensor_set_string(stw_tensor *tensor, size_t index,
                                                       const void *data, size_t size);

STW_END_DECLS

#endif
