/* An array as its file stores it, and the readers that make one from a file's bytes.
 * The first axis counts rows. Once it is read, any number of threads may use it. */
#ifndef STW_DATA_ARRAY_H
#define STW_DATA_ARRAY_H

#include "data/contents.h"
#include "data/number.h"
#include "data/options.h"
#include "data/text.h"

#define STW_ARRAY_MAX_RANK 32

/* The most that a gzip file or an .npz member may unpack to, and the largest CSV file. */
#define STW_UNPACKED_LIMIT (UINT64_C(4) << 30)

typedef struct stw_shape {
    int rank;
    int64_t dims[STW_ARRAY_MAX_RANK];
} stw_shape;

/* Starts as zeros. */
typedef struct stw_array {
    stw_encoding encoding;
    stw_shape shape;
    bool fortran_order;
    const char *values; /* in the file or in a buffer; strings are stw_bytes that point into one */
    stw_contents file;
    stw_buffer unpacked, strings, text;
    stw_buffer dropped; /* 1 for each row that --missing drop removes; ends at the last 1 */
    bool has_nan;       /* under --missing nan */
} stw_array;

/* The input that arrays are read for. */
typedef struct stw_data_target {
    const char *input;
    stw_dtype dtype;
    stw_data_options options;
    struct stw_classes *classes; /* NULL without --classes */
    stw_names *columns;          /* optional; gets the header's names of the picked columns */
} stw_data_target;

/* Frees what the array owns. Call it after a failed read too. */
void stw_array_free(stw_array *array);

/* Returns the number of values in one row. */
size_t stw_array_row_length(const stw_array *array);

/* Fails unless the input can take every value of the array, which must have rows. Records missing
 * values in `dropped` or `has_nan`. */
STW_MUST_USE stw_status *stw_array_check(stw_array *array, const stw_data_target *target);

STW_MUST_USE stw_status *stw_array_drop_row(stw_array *array, int64_t row);

/* Writes a row of a checked array in row-major order. Strings are lent. */
void stw_array_copy_row(const stw_array *array, int64_t row, stw_dtype to, void *out);

/* The readers. The array may borrow `file`. `member` may be NULL. */
STW_MUST_USE stw_status *stw_read_npy(stw_bytes file, stw_array *array);
STW_MUST_USE stw_status *stw_read_npz(stw_bytes file, const char *member, stw_array *array);
STW_MUST_USE stw_status *stw_read_idx(stw_bytes file, stw_array *array);
STW_MUST_USE stw_status *stw_read_tfrecord(stw_bytes file, stw_array *array);

#define STW_IDX_HEADER_LIMIT (4 + 4 * STW_ARRAY_MAX_RANK)

/* The size of a gzipped IDX file of `packed` bytes, as the header in `start` gives it. */
STW_MUST_USE stw_status *stw_idx_unpacked_size(stw_bytes start, size_t packed, size_t *out);

bool stw_is_idx(stw_bytes file);
bool stw_is_tfrecord(stw_bytes file);

/* For readers: the bytes of an array of this shape, or UINT64_MAX if that is too many to count. */
uint64_t stw_shape_bytes(const stw_shape *shape, size_t item_size);

/* For readers: fails unless a header's claim matches the bytes that follow it. */
STW_MUST_USE stw_status *stw_check_stored_size(const stw_shape *shape, size_t item_size,
                                               uint64_t stored);

/* For readers: fails if `claimed` is past the limit, or more than `packed` bytes can unpack to. */
STW_MUST_USE stw_status *stw_check_unpacked_size(uint64_t claimed, size_t packed);

/* For readers: adds a value of the array's type to array->unpacked. */
STW_MUST_USE stw_status *stw_array_add_number(stw_array *array, const void *value);

/* For readers: adds a string, whose bytes are the last `size` of array->text. After the last,
 * stw_array_link_strings() makes them the array's values. */
STW_MUST_USE stw_status *stw_array_add_string(stw_array *array, size_t size);
void stw_array_link_strings(stw_array *array);

#endif
