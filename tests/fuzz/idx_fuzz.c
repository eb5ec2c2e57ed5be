/* The input is an IDX file, with or without gzip. */
#include "data/gzip.h"
#include "fuzz/arrays.h"

#define IDX "\0\0\x0b\2\0\0\0\2\0\0\0\1\0\1\0\2"

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    /* One stored block, so that mutations reach the header. The file ends before the checksum. */
    static const char packed[] = "\x1f\x8b\x08\0\0\0\0\0\0\3\1\x10\0\xef\xff" IDX;
    add_seed("plain", IDX, sizeof IDX - 1);
    add_seed("packed", packed, sizeof packed - 1);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    stw_bytes file = {(const char *)data, size};
    stw_array array = {0};
    use_array(stw_read_idx(file, &array), &array);

    const size_t limit = 1 << 20;
    size_t measured;
    bool is_whole = succeeded(stw_gzip_measure(file, limit, &measured), BAD_DATA);
    stw_buffer unpacked = {0};
    require(succeeded(stw_gzip_unpack(file, limit, &unpacked), BAD_DATA) == is_whole);
    require(!is_whole || unpacked.count == measured);
    use_array(stw_read_idx(stw_buffer_bytes(&unpacked), &array), &array);
    stw_buffer_free(&unpacked);
    return 0;
}
