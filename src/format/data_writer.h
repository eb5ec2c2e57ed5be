/* Writes a bundle's data file, gathering what it is given into large writes. */
#ifndef STW_FORMAT_DATA_WRITER_H
#define STW_FORMAT_DATA_WRITER_H

#include "base/fs.h"

/* Starts as {0}. */
typedef struct stw_data_writer {
    stw_file *file;
    uint64_t size;       /* including the pending bytes */
    bool bypasses_cache; /* the caller's choice, for data that will not be read soon */
    char *buffer;
    const char *pending; /* the buffer, or memory that was lent */
    size_t pending_size;
} stw_data_writer;

/* Creates the file. After a failure there is nothing to close. */
STW_MUST_USE stw_status *stw_data_writer_open(stw_data_writer *writer, const char *path);

/* Appends a copy of `data`. Unless `crc` is NULL, extends it over that copy, so that the two agree
 * even if another thread is changing `data`. */
STW_MUST_USE stw_status *stw_data_writer_put(stw_data_writer *writer, const void *data, size_t size,
                                             uint32_t *crc);

/* The same, but borrows `data` until the close. Page-aligned memory that is laid out like the file
 * is written in place, without a copy. */
STW_MUST_USE stw_status *stw_data_writer_lend(stw_data_writer *writer, const void *data,
                                              size_t size, uint32_t *crc);

/* stw_data_writer_put() as a stw_chunk_visitor, for chunks that come in order. */
STW_MUST_USE stw_status *stw_data_writer_put_chunk(void *writer, uint64_t at, const char *data,
                                                   size_t size);

/* Takes `outcome`. Unless that is an error, writes what is pending. Does not sync. */
STW_MUST_USE stw_status *stw_data_writer_close(stw_data_writer *writer, stw_status *outcome);

#endif
