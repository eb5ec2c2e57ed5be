/* For targets that read checksummed files. Include it in one file of a program. */
#ifndef STW_FUZZ_FAKE_FILES_H
#define STW_FUZZ_FAKE_FILES_H

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "format/crc32c.h"
#include "fuzz/fuzz.h"

/* These take the library's place at link time. Every checksum is zero, so mutations get past. */
uint32_t stw_crc32c(uint32_t crc, const void *data, size_t size) {
    if (size > 0) (void)((const volatile char *)data)[size - 1]; /* for AddressSanitizer */
    return crc;
}

uint32_t stw_crc32c_shift(uint32_t crc, uint64_t bytes_after) {
    (void)bytes_after;
    return crc;
}

uint32_t stw_crc32c_mask(uint32_t crc) {
    return crc;
}

static int index_file;
static int data_file;

static int open_in_memory(const char *path, int flags) {
    int fd = strstr(path, ".index") ? index_file : data_file;
    if (flags & O_CREAT) require(ftruncate(fd, 0) == 0 && lseek(fd, 0, SEEK_SET) == 0);
    return dup(fd);
}

/* From now on every "*.index" is one file in memory, and every other path is a second. */
static void keep_files_in_memory(void) {
    static stw_fs in_memory;
    index_file = memfd_create("index", 0);
    data_file = memfd_create("data", 0);
    require(index_file >= 0 && data_file >= 0);
    in_memory = stw_system_fs;
    in_memory.open = open_in_memory;
    stw_fs_replace(&in_memory);
}

#endif
