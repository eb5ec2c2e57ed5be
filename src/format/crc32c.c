#include "format/crc32c.h"

#include <isa-l/crc.h>

/* ISA-L takes its length as an int. */
#define LONGEST_RUN ((size_t)1 << 30)

uint32_t stw_crc32c(uint32_t crc, const void *data, size_t size) {
    unsigned char *next = (unsigned char *)data; /* ISA-L only reads it. */
    uint32_t state = ~crc;
    while (size > 0) {
        size_t run = size < LONGEST_RUN ? size : LONGEST_RUN;
        state = crc32_iscsi(next, (int)run, state);
        next += run;
        size -= run;
    }
    return ~state;
}

/* Multiplies two polynomials, modulo the CRC's polynomial. The top bit is the term of x^0. */
static uint32_t multiply(uint32_t a, uint32_t b) {
    const uint32_t polynomial = 0x82f63b78;
    uint32_t product = 0;
    for (; a; a <<= 1, b = b >> 1 ^ (b & 1 ? polynomial : 0))
        if (a >> 31) product ^= b;
    return product;
}

/* Each byte that follows the piece multiplies its checksum by x^8. */
uint32_t stw_crc32c_shift(uint32_t crc, uint64_t bytes_after) {
    for (uint32_t power = 1U << (31 - 8); bytes_after; bytes_after >>= 1) {
        if (bytes_after & 1) crc = multiply(crc, power);
        power = multiply(power, power);
    }
    return crc;
}

uint32_t stw_crc32c_mask(uint32_t crc) {
    return ((crc >> 15) | (crc << 17)) + 0xa282ead8U;
}
