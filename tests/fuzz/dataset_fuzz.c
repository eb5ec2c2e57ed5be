/* The input is two bytes of options, a line with the columns to pick, and then up to four files of
 * any format, with SEPARATOR between them. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "data/dataset.h"
#include "format/record.h"
#include "fuzz/arrays.h"

#define SEPARATOR "\f\f"
#define SEED(name, text) add_seed(name, text, sizeof(text) - 1)
/* One stored block, so that mutations reach what is inside. */
#define GZIP(size, complement, rest) "\x1f\x8b\x08\0\0\0\0\0\0\3\1" size "\0" complement "\xff" rest

enum { MAX_FILES = 4, OPTION_BYTES = 2 };

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    SEED("shards", "\0\0b\na,b\n1,2\n" SEPARATOR "a,b\n" SEPARATOR "Title\na,b\n3,4.5\n");
    SEED("classes", "\3\1b\na,b\n1,x\n2,NA\n,\n3,y\n" SEPARATOR "a,b\n4,z\n");
    SEED("gzip", "\0\0\n" GZIP("\4", "\xfb", "1,2\n\x33\x42\x21\x55\4\0\0\0"));
    SEED("idx", "\0\0\n" GZIP("\x0a", "\xf5", "\0\0\x08\1\0\0\0\2\1\2"));

    stw_buffer records = {0};
    uint8_t *payload;
    require_ok(stw_buffer_append(&records, "\2\0\n", 3));
    for (int i = 0; i < 2; i++) {
        require_ok(stw_record_begin(&records, 1, &payload));
        *payload = 'a';
        stw_record_end(&records, 1);
    }
    add_seed("records", records.items, records.count);
    stw_buffer_free(&records);
    return 0;
}

/* Gives the source that names a file in memory, from malloc(). */
static char *write_file(size_t index, stw_bytes bytes, stw_bytes columns) {
    static int descriptors[MAX_FILES];
    if (!descriptors[index]) descriptors[index] = memfd_create("shard", 0);
    int descriptor = descriptors[index];
    require(ftruncate(descriptor, 0) == 0);
    require(pwrite(descriptor, bytes.data, bytes.size, 0) == (ssize_t)bytes.size);
    char *source = stw_format("/proc/self/fd/%d:%.*s", descriptor, (int)columns.size, columns.data);
    require(source);
    return source;
}

static void use_dataset(const stw_dataset *dataset, uint64_t seed) {
    stw_dataset *side;
    if (succeeded(stw_dataset_split(dataset, 0.4, seed, seed & 1, &side), BAD_DATA))
        require(stw_dataset_rows(side) < stw_dataset_rows(dataset));
    stw_batcher *batcher;
    stw_batch_plan plan = {.batch_size = 3, .seed = seed, .shuffle = true};
    require_ok(stw_batcher_create(side ? side : dataset, &plan, &batcher));
    const stw_batch *batch;
    require_ok(stw_batcher_get(batcher, 0, &batch));
    stw_batcher_destroy(batcher);
    stw_dataset_destroy(side);
}

static stw_data_input choose_input(uint8_t choice) {
    static const int64_t one_hot[] = {-1, 3};
    static const char *const classes[] = {"x", "NA", "y"};
    static const stw_data_input inputs[] = {
        {.info = {"x", STW_FLOAT16, -1, NULL}},
        {.info = {"x", STW_INT64, -1, NULL}},
        {.info = {"x", STW_STRING, -1, NULL}},
        {.info = {"x", STW_BOOL, -1, NULL}, .has_classes = true},
        {.info = {"x", STW_FLOAT32, 2, one_hot}, .has_classes = true},
        {{"x", STW_UINT8, 2, one_hot}, .has_classes = true, .classes = classes, .class_count = 3},
    };
    return inputs[choice % STW_COUNT(inputs)];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size <= OPTION_BYTES) return 0;
    const char *text = (const char *)data + OPTION_BYTES, *end = (const char *)data + size;
    const char *at = memchr(text, '\n', (size_t)(end - text));
    if (!at) return 0;
    stw_bytes columns = {text, (size_t)(at++ - text)};

    char *sources[MAX_FILES];
    stw_data_input input = choose_input(data[0]);
    input.sources = (const char *const *)sources;
    while (at && input.source_count < MAX_FILES) {
        const char *cut = memmem(at, (size_t)(end - at), SEPARATOR, strlen(SEPARATOR));
        stw_bytes file = {at, (size_t)((cut ? cut : end) - at)};
        sources[input.source_count] = write_file(input.source_count, file, columns);
        input.source_count++;
        at = cut ? cut + strlen(SEPARATOR) : NULL;
    }
    stw_data_options options = choose_options(data[1]);
    stw_dataset *dataset;
    if (succeeded(stw_dataset_open(&input, 1, &options, &dataset), BAD_DATA))
        use_dataset(dataset, size);
    stw_dataset_destroy(dataset);
    for (size_t i = 0; i < input.source_count; i++) free(sources[i]);
    return 0;
}
