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

uint32_t stw_crc32c_mask(uint32_t crc) {
    return ((crc >> 15) | (crc << 17)) + 0xa282ead8U;
}
