/* IDX, the format of MNIST: two zeros, a type, a rank, the dimensions and the values, all
 * big-endian. */
#include <endian.h>
#include <string.h>

#include "data/array.h"

enum { PREFIX_SIZE = 4, DIM_SIZE = 4 };

static stw_dtype type_of(char code) {
    switch (code) {
    case 0x08: return STW_UINT8;
    case 0x09: return STW_INT8;
    case 0x0b: return STW_INT16;
    case 0x0c: return STW_INT32;
    case 0x0d: return STW_FLOAT32;
    case 0x0e: return STW_FLOAT64;
    default: return STW_NO_DTYPE;
    }
}

bool stw_is_idx(stw_bytes file) {
    return file.size >= PREFIX_SIZE && file.data[0] == 0 && file.data[1] == 0 &&
           type_of(file.data[2]) != STW_NO_DTYPE;
}

static stw_status *parse_header(stw_bytes file, stw_array *array, size_t *out_size) {
    if (!stw_is_idx(file)) return stw_bad_data("it is not an IDX file");
    stw_dtype dtype = type_of(file.data[2]);
    array->encoding = (stw_encoding){dtype, .big_endian = stw_dtype_size(dtype) > 1};
    int rank = (uint8_t)file.data[3];
    if (rank > STW_ARRAY_MAX_RANK)
        return stw_bad_data("it has %d axes, and the limit is %d", rank, STW_ARRAY_MAX_RANK);
    *out_size = PREFIX_SIZE + DIM_SIZE * (size_t)rank;
    if (file.size < *out_size)
        return stw_status_format(STW_DATA_LOSS, "it is truncated within its header");
    array->shape.rank = rank;
    for (int i = 0; i < rank; i++) {
        uint32_t dim;
        memcpy(&dim, file.data + PREFIX_SIZE + DIM_SIZE * i, sizeof dim);
        array->shape.dims[i] = be32toh(dim);
    }
    return NULL;
}

stw_status *stw_read_idx(stw_bytes file, stw_array *array) {
    size_t header_size = 0;
    STW_TRY(parse_header(file, array, &header_size));
    array->values = file.data + header_size;
    return stw_check_stored_size(&array->shape, stw_dtype_size(array->encoding.dtype),
                                 file.size - header_size);
}

stw_status *stw_idx_unpacked_size(stw_bytes start, size_t packed, size_t *out) {
    stw_array array = {0};
    STW_TRY(parse_header(start, &array, out));
    uint64_t claimed = stw_shape_bytes(&array.shape, stw_dtype_size(array.encoding.dtype));
    *out += claimed;
    return stw_check_unpacked_size(claimed, packed);
}
