/* The input is a line with the columns to pick, and then a CSV file. Its size chooses the
 * type and the options. */
#include "data/csv.h"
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
    stw_buffer bytes = {0};
    require_ok(stw_buffer_append(&bytes, end + 1, size - (size_t)(end + 1 - text)));
    stw_array array = {0};
    stw_contents_replace(&array.file, &bytes);

    static const stw_dtype types[] = {STW_FLOAT16, STW_INT64, STW_STRING};
    stw_data_target target = {.input = "x", .dtype = types[size % 3]};
    if (size % 2) target.options = choose_options((uint8_t)(size / 6));
    stw_data_file file = {"a.csv", .input = "x", .source = "a.csv",
                          .selector = *columns ? columns : NULL};
    stw_csv_table table = {.target = &target};
    stw_status *status = stw_csv_table_add(&table, &file, &array);
    use_array(status ? status : stw_csv_table_finish(&table), &array);
    stw_csv_table_free(&table);
    free(columns);
    return 0;
}
