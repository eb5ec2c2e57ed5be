/* The checksum of TensorFlow's tables, bundles and records. Thread-safe. */
#ifndef STW_FORMAT_CRC32C_H
#define STW_FORMAT_CRC32C_H

#include <stddef.h>
#include <stdint.h>

#include "base/export.h"

/* Extends `crc`, which is 0 at the start, over `size` more bytes. */
STW_SHARED uint32_t stw_crc32c(uint32_t crc, const void *data, size_t size);

/* Shifts the checksum of a piece past the `bytes_after` bytes that follow it. The checksum of the
 * whole is the XOR of its pieces' shifted checksums. */
uint32_t stw_crc32c_shift(uint32_t crc, uint64_t bytes_after);

/* The form in which files store a checksum, so that bytes that embed one still checksum well. */
STW_SHARED uint32_t stw_crc32c_mask(uint32_t crc);

#endif
