/* Reads uncompressed TFRecord files, and checks every checksum.
 * A reader is for one thread at a time. Its file may still be growing. */
#ifndef STEWARD_RECORD_READER_H
#define STEWARD_RECORD_READER_H

#include <steward/status.h>

STW_BEGIN_DECLS

typedef struct stw_record_reader stw_record_reader;

typedef struct stw_record {
    const void *data; /* not aligned */
    size_t size;      /* below 2 GiB */
    uint64_t offset;  /* where the record starts in its file */
} stw_record;

/* Opens the TFRecord file at `path`. The caller owns the reader. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_record_reader_open(const char *path, stw_record_reader **out);

/* Takes and frees the reader. */
STW_API void stw_record_reader_destroy(stw_record_reader *reader);

/* Lends the next record until the next read, or gives NULL at the end of the file. A truncated or
 * corrupt record is STW_DATA_LOSS. Neither moves the reader, so a later call sees what a writer has
 * added since. */
STW_API STW_MUST_USE stw_status *stw_record_reader_next(stw_record_reader *reader,
                                                        const stw_record **out);

/* Lends the record that starts at `offset` until the next read, and goes on after it. It reads
 * little else, so it suits a shuffled order. Returns STW_DATA_LOSS if no record starts there. */
STW_API STW_MUST_USE stw_status *stw_record_reader_read_at(stw_record_reader *reader,
                                                           uint64_t offset, const stw_record **out);

/* Returns whether the last read failed only because the file ends, or turns to zeros, within the
 * record. A kill, a power cut or an active writer leaves such an incomplete record, and no data
 * follows it. */
STW_API bool stw_record_reader_torn(const stw_record_reader *reader);

STW_END_DECLS

#endif
