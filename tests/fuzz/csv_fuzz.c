/* The input is a line with the columns to pick, and then a CSV file. */
#include "fuzz/arrays.h"

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    static const char *const seeds[][2] = {
        {"plain", "\n1,2\n3,4.5e1\n"},
        {"named", "a-c,2\n\xef\xbb\xbfTitle,,\r\n\r\na,b-b,c\r\n1,\"2\",true\r\n"},
        {"european", "2-\nsep=;\nx;y\n\"a\"\"\n\";1,250\nb;-2,5\n"},
        {"spaces", "1\n# a b\n1  2\n3 4\n"},
    };
    for (size_t i = 0; i < sizeof seeds / sizeof *seeds; i++)
        add_seed(seeds[i][0], seeds[i][1], strlen(seeds[i][1]));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *text = (const char *)data, *end = memchr(text, '\n', size);
    if (!end) return 0;
    char *columns = strndup(text, (size_t)(end - text));
    require(columns);
    stw_bytes file = {end + 1, size - (size_t)(end + 1 - text)};
    static const stw_dtype types[] = {STW_FLOAT16, STW_INT64, STW_STRING};
    stw_dtype wanted = types[size % 3];
    stw_array array = {0};
    use_array(stw_read_csv(file, *columns ? columns : NULL, wanted, &array), &array);
    free(columns);
    return 0;
}
