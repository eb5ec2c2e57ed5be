/* Prints what a model would get from data files.
 *
 *   data_tool BATCH_SIZE SEED PART PARTS STEPS [DTYPE DIMS SOURCE | FLAG]...
 *
 * A SEED of "-" means no shuffle, STEPS of "-" one epoch, and DIMS of "-" an unknown rank. It
 * prints a line of fingerprints, then for each step and input the shape and the values in hex.
 *
 * For the input before them:  --also=SOURCE  --classes  --class=NAME
 * For all:  --delimiter=C  --decimal=C  --header  --no-header  --missing=drop  --missing=nan
 *           --split=FRACTION  --split-seed=N  --held-out
 * In place of the batches:  --describe  --has-file=PATH */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "data/dataset.h"

enum { FIRST_INPUT = 6, MAX_INPUTS = 256, MAX_RANK = 8, MAX_LIST = 64 };

typedef struct {
    stw_data_input inputs[MAX_INPUTS];
    int64_t dims[MAX_INPUTS][MAX_RANK];
    const char *sources[MAX_INPUTS][MAX_LIST], *classes[MAX_INPUTS][MAX_LIST];
    size_t count;
    stw_data_options options;
    const char *split, *has_file;
    uint64_t split_seed;
    bool held_out, describe;
} request;

static stw_data_input parse_input(char **words, int64_t *dims) {
    stw_data_input input = {.info = {"x", STW_NO_DTYPE, -1, dims}};
    for (int dtype = 1; dtype <= STW_FLOAT8_E4M3FN; dtype++)
        if (strcmp(stw_dtype_name((stw_dtype)dtype), words[0]) == 0)
            input.info.dtype = (stw_dtype)dtype;
    if (strcmp(words[1], "-") == 0) return input;
    input.info.rank = 0;
    for (char *at = words[1]; *at && input.info.rank < MAX_RANK; at += *at == ',')
        dims[input.info.rank++] = strtoll(at, &at, 10);
    return input;
}

static void print_hex(const void *data, size_t size) {
    putchar(' ');
    for (size_t i = 0; i < size; i++) printf("%02x", ((const uint8_t *)data)[i]);
}

static void print_tensor(const stw_tensor *tensor) {
    for (int i = 0; i < stw_tensor_rank(tensor); i++)
        printf("%s%" PRId64, i ? "," : "", stw_tensor_dims(tensor)[i]);
    const stw_bytes *strings = stw_tensor_data(tensor);
    if (stw_tensor_dtype(tensor) != STW_STRING)
        print_hex(stw_tensor_data(tensor), stw_tensor_byte_size(tensor));
    else
        for (size_t i = 0; i < stw_tensor_count(tensor); i++)
            print_hex(strings[i].data, strings[i].size);
    putchar('\n');
}

static stw_status *print_batches(const stw_dataset *dataset, size_t inputs, char **argv) {
    stw_batch_plan plan = {strtoll(argv[1], NULL, 10), strtoull(argv[2], NULL, 10),
                           strcmp(argv[2], "-") != 0, strtoll(argv[3], NULL, 10),
                           strtoll(argv[4], NULL, 10)};
    stw_batcher *batcher;
    STW_TRY(stw_batcher_create(dataset, &plan, &batcher));
    for (size_t i = 0; i < inputs; i++)
        printf("%016" PRIx64 "%c", stw_dataset_fingerprint(dataset, i),
               i + 1 < inputs ? ' ' : '\n');
    int64_t steps = strcmp(argv[5], "-") == 0 ? stw_batcher_steps_per_epoch(batcher)
                                              : strtoll(argv[5], NULL, 10);
    stw_status *status = NULL;
    for (int64_t step = 0; step < steps && !status; step++) {
        const stw_batch *batch;
        status = stw_batcher_get(batcher, step, &batch);
        for (size_t i = 0; !status && i < inputs; i++) print_tensor(batch->tensors[i]);
    }
    stw_batcher_destroy(batcher);
    return status;
}

/* What follows `prefix`, or NULL. */
static const char *after(const char *word, const char *prefix) {
    return strncmp(word, prefix, strlen(prefix)) == 0 ? word + strlen(prefix) : NULL;
}

static void parse_input_flag(const char *word, request *asked) {
    size_t last = asked->count - 1;
    stw_data_input *input = &asked->inputs[last];
    const char *value;
    if (after(word, "--class")) input->has_classes = true;
    if ((value = after(word, "--class=")) && input->class_count < MAX_LIST)
        asked->classes[last][input->class_count++] = value;
    if ((value = after(word, "--also=")) && input->source_count < MAX_LIST)
        asked->sources[last][input->source_count++] = value;
}

static void parse_flag(const char *word, request *asked) {
    const char *value;
    if (asked->count > 0) parse_input_flag(word, asked);
    if ((value = after(word, "--delimiter="))) asked->options.delimiter = *value;
    if ((value = after(word, "--decimal="))) asked->options.decimal = *value;
    if (after(word, "--header")) asked->options.header = STW_HEADER_YES;
    if (after(word, "--no-header")) asked->options.header = STW_HEADER_NO;
    if (after(word, "--missing=drop")) asked->options.missing = STW_MISSING_DROP;
    if (after(word, "--missing=nan")) asked->options.missing = STW_MISSING_NAN;
    if ((value = after(word, "--split="))) asked->split = value;
    if ((value = after(word, "--split-seed="))) asked->split_seed = strtoull(value, NULL, 10);
    if ((value = after(word, "--has-file="))) asked->has_file = value;
    if (after(word, "--held-out")) asked->held_out = true;
    if (after(word, "--describe")) asked->describe = true;
}

static void parse(int argc, char **argv, request *asked) {
    for (int i = FIRST_INPUT; i < argc; i++) {
        if (after(argv[i], "--")) {
            parse_flag(argv[i], asked);
        } else if (i + 2 < argc && asked->count < MAX_INPUTS) {
            size_t next = asked->count++;
            stw_data_input *input = &asked->inputs[next];
            *input = parse_input(argv + i, asked->dims[next]);
            input->sources = asked->sources[next];
            input->classes = asked->classes[next];
            asked->sources[next][input->source_count++] = argv[i += 2];
        }
    }
}

/* Prints the files' number of rows and those that it serves, and then a line for each class. */
static void describe(const stw_dataset *dataset, size_t inputs) {
    printf("%" PRId64, stw_dataset_file_rows(dataset));
    for (int64_t row = 0; row < stw_dataset_rows(dataset); row++)
        printf(" %" PRId64, stw_dataset_file_row(dataset, row));
    putchar('\n');
    for (size_t i = 0, count; i < inputs; i++) {
        const char *const *names = stw_dataset_classes(dataset, i, &count);
        for (size_t j = 0; j < count; j++) puts(names[j]);
    }
}

static stw_status *print(const stw_dataset *dataset, const request *asked, char **argv) {
    if (asked->describe)
        describe(dataset, asked->count);
    else if (asked->has_file)
        puts(stw_dataset_has_file(dataset, asked->has_file) ? "yes" : "no");
    else
        return print_batches(dataset, asked->count, argv);
    return NULL;
}

int main(int argc, char **argv) {
    static request asked;
    parse(argc, argv, &asked);
    stw_dataset *whole, *side = NULL;
    stw_status *status = stw_dataset_open(asked.inputs, asked.count, &asked.options, &whole);
    if (!status && asked.split)
        status = stw_dataset_split(whole, strtod(asked.split, NULL), asked.split_seed,
                                   asked.held_out, &side);
    if (!status) status = print(side ? side : whole, &asked, argv);
    stw_dataset_destroy(side);
    stw_dataset_destroy(whole);
    if (!status) return 0;
    (void)fprintf(stderr, "%s\n", stw_status_message(status));
    stw_status_free(status);
    return 2;
}
