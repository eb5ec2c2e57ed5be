/* The input is an .npy file. */
#include "fuzz/arrays.h"

static void add_array(const char *name, const char *descr, const char *order, size_t item_size) {
    char file[256] = "\x93NUMPY\1";
    const size_t start = 10;
    file[8] = (char)sprintf(
        file + start, "{'descr': '%s', 'fortran_order': %s, 'shape': (2, 1, 3), }", descr, order);
    file[start + (size_t)file[8]] = 'a';
    add_seed(name, file, start + (size_t)file[8] + 6 * item_size);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    add_array("double", "<f8", "False", 8);
    add_array("half", ">f2", "True", 2);
    add_array("long", ">i8", "True", 8);
    add_array("bytes", "|S3", "True", 3);
    add_array("text", "<U2", "False", 8);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    stw_array array = {0};
    use_array(stw_read_npy((stw_bytes){(const char *)data, size}, &array), &array);
    return 0;
}
