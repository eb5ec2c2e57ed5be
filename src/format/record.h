/* The framing of TFRecord and event files: a 64-bit length, its checksum, the payload and its
 * checksum, all little-endian. <steward/record_reader.h> reads it. */
#ifndef STW_FORMAT_RECORD_H
#define STW_FORMAT_RECORD_H

#include <steward/record_reader.h>

#include "base/memory.h"

/* The most that a protocol buffer can hold. */
#define STW_RECORD_LIMIT ((size_t)INT32_MAX)

/* Lends room at the end of `buffer` for a payload of up to `size` bytes. */
STW_MUST_USE stw_status *stw_record_begin(stw_buffer *buffer, size_t size, uint8_t **out_payload);

/* Frames the `size` bytes that were put there, and adds the record to `buffer`. */
void stw_record_end(stw_buffer *buffer, size_t size);

/* Moves to the first record that starts in the `within` bytes from `offset`. Returns false if there
 * is none, or the file cannot be read. */
bool stw_record_reader_seek(stw_record_reader *reader, uint64_t offset, size_t within);

#endif
