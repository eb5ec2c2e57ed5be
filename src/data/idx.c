/* IDX, the format of MNIST: two zeros, a type, a rank, the dimensions and the values, all
 * big-endian. */
#include <endian.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#define ZLIB_CONST
#include <zlib.h>

#include "data/array.h"

enum { PREFIX_SIZE = 4, DIM_SIZE = 4, HEADER_LIMIT = PREFIX_SIZE + DIM_SIZE * STW_ARRAY_MAX_RANK };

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

typedef struct {
    z_stream stream;
    const Bytef *end;
    bool finished;
} gzip_reader;

/* Stops once `out` has `size` bytes, or at the end of the file. */
static stw_status *unpack(gzip_reader *reader, size_t size, stw_buffer *out) {
    z_stream *stream = &reader->stream;
    if (size > out->count) STW_TRY(stw_buffer_reserve(out, size - out->count));
    while (!reader->finished && out->count < size) {
        stream->avail_in = (uInt)MIN((size_t)(reader->end - stream->next_in), UINT_MAX);
        stream->next_out = (Bytef *)out->items + out->count;
        stream->avail_out = (uInt)MIN(size - out->count, UINT_MAX);
        int result = inflate(stream, Z_NO_FLUSH);
        out->count = (size_t)((char *)stream->next_out - (char *)out->items);
        if (result == Z_STREAM_END) {
            reader->finished = stream->next_in == reader->end;
            result = inflateReset(stream); /* gzip files may be joined end to end */
        }
        if (result == Z_MEM_ERROR) return stw_out_of_memory();
        if (result != Z_OK)
            return stw_status_format(STW_DATA_LOSS, "its gzip data is %s",
                                     result == Z_BUF_ERROR ? "truncated" : "corrupt");
    }
    return NULL;
}

/* The header says how much to unpack, so a file that goes on and on costs nothing. */
static stw_status *unpack_idx(gzip_reader *reader, size_t packed, stw_array *array) {
    stw_buffer *out = &array->unpacked;
    STW_TRY(unpack(reader, HEADER_LIMIT, out));
    stw_bytes start = stw_buffer_bytes(out);
    if (!stw_is_idx(start))
        return stw_bad_data("it is compressed, and only an IDX file may be; gunzip it first");
    size_t header_size = 0;
    STW_TRY(parse_header(start, array, &header_size));
    uint64_t claimed = stw_shape_bytes(&array->shape, stw_dtype_size(array->encoding.dtype));
    STW_TRY(stw_check_unpacked_size(claimed, packed));
    return unpack(reader, header_size + claimed + 1, out);
}

stw_status *stw_read_gzipped_idx(stw_bytes file, stw_array *array) {
    const Bytef *bytes = (const Bytef *)file.data;
    gzip_reader reader = {.stream.next_in = bytes, .end = bytes + file.size};
    const int gzip_only = 16;
    if (inflateInit2(&reader.stream, MAX_WBITS + gzip_only) != Z_OK) return stw_out_of_memory();
    stw_status *status = unpack_idx(&reader, file.size, array);
    (void)inflateEnd(&reader.stream);
    STW_TRY(status);
    return stw_read_idx(stw_buffer_bytes(&array->unpacked), array);
}
