/* Prints what a model would get from data files.
 *
 *   data_tool BATCH_SIZE SEED PART PARTS STEPS [DTYPE DIMS SOURCE]...
 *
 * A SEED of "-" means no shuffle, STEPS of "-" one epoch, and DIMS of "-" an unknown rank. It
 * prints a line of fingerprints, then for each step and input the shape and the values in hex. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "data/dataset.h"

enum { FIRST_INPUT = 6, MAX_INPUTS = 256, MAX_RANK = 8 };

static stw_data_input parse_input(char **words, int64_t *dims) {
    stw_data_input input = {{"x", STW_NO_DTYPE, -1, dims}, words[2]};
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

int main(int argc, char **argv) {
    static stw_data_input inputs[MAX_INPUTS];
    static int64_t dims[MAX_INPUTS][MAX_RANK];
    size_t count = 0;
    for (int i = FIRST_INPUT; i + 2 < argc && count < MAX_INPUTS; i += 3, count++)
        inputs[count] = parse_input(argv + i, dims[count]);

    stw_dataset *dataset;
    stw_status *status = stw_dataset_open(inputs, count, &dataset);
    if (!status) status = print_batches(dataset, count, argv);
    stw_dataset_destroy(dataset);
    if (!status) return 0;
    (void)fprintf(stderr, "%s\n", stw_status_message(status));
    stw_status_free(status);
    return 2;
}
