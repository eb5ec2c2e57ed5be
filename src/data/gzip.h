/* gzip files, of one member or of several joined end to end. All thread-safe. */
#ifndef STW_DATA_GZIP_H
#define STW_DATA_GZIP_H

#include "base/memory.h"

/* Gives the file's unpacked size, or `limit` if that is smaller. It needs almost no memory. */
STW_MUST_USE stw_status *stw_gzip_measure(stw_bytes file, size_t limit, size_t *out_size);

/* Unpacks the file, or its first `limit` bytes, in place of what `out` holds. */
STW_MUST_USE stw_status *stw_gzip_unpack(stw_bytes file, size_t limit, stw_buffer *out);

#endif
