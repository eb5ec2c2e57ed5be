#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "data/dataset.h"
#include "data/shuffle.h"
#include "support/test.h"

enum { NARROW = 1, WIDE = 20000 }; /* wide rows are prepared on another thread */

/* An IDX file in which every value of a row is the row's number. */
static stw_dataset *numbered_rows(int rows, int width, int64_t batch_size) {
    FILE *file = fopen("rows", "wb");
    assert_non_null(file);
    uint8_t header[12] = {
        [2] = 8, [3] = 2, [7] = (uint8_t)rows, [10] = (uint8_t)(width >> 8), [11] = (uint8_t)width};
    assert_int_equal(fwrite(header, sizeof header, 1, file), 1);
    for (int i = 0; i < rows * width; i++) assert_int_equal(fputc(i / width, file), i / width);
    assert_int_equal(fclose(file), 0);

    int64_t dims[] = {batch_size, width};
    const char *source = "rows";
    stw_data_input inputs[] = {{{"a", STW_UINT8, 2, dims}, &source, .source_count = 1},
                               {{"b", STW_FLOAT32, 2, dims}, &source, .source_count = 1}};
    stw_dataset *dataset;
    assert_ok(stw_dataset_open(inputs, STW_COUNT(inputs), &(stw_data_options){0}, &dataset));
    return dataset;
}

static stw_batcher *batcher_of(const stw_dataset *dataset, stw_batch_plan plan) {
    stw_batcher *batcher;
    assert_ok(stw_batcher_create(dataset, &plan, &batcher));
    return batcher;
}

/* Writes the numbers of a step's rows, and returns how many there are. */
static int rows_of(stw_batcher *batcher, int64_t step, int *out) {
    const stw_batch *batch;
    assert_ok(stw_batcher_get(batcher, step, &batch));
    assert_int_equal(batch->epoch, step / stw_batcher_steps_per_epoch(batcher));
    const stw_tensor *a = batch->tensors[0], *b = batch->tensors[1];
    assert_int_equal(stw_tensor_dims(a)[0], batch->rows);
    assert_int_equal(stw_tensor_dims(b)[0], batch->rows);
    size_t width = (size_t)stw_tensor_dims(a)[1];
    for (size_t i = 0; i < (size_t)batch->rows; i++) {
        out[i] = (int)stw_tensor_number(a, i * width);
        assert_int_equal(out[i], (int)stw_tensor_number(b, (i + 1) * width - 1));
    }
    return (int)batch->rows;
}

TEST(restarts_keep_the_order_and_each_row_comes_once_an_epoch) {
    for (int width = NARROW; width <= WIDE; width += WIDE - NARROW) {
        stw_dataset *dataset = numbered_rows(100, width, -1);
        stw_batch_plan plan = {.batch_size = 10, .seed = 5, .shuffle = true};
        stw_batcher *steady = batcher_of(dataset, plan), *restarted = NULL;
        int order[300] = {0}, seen[100] = {0};
        for (int step = 0; step < 30; step++) {
            if (step % 7 == 0) {
                stw_batcher_destroy(restarted);
                restarted = batcher_of(dataset, plan);
            }
            int again[10];
            assert_int_equal(rows_of(steady, step, order + step * 10), 10);
            assert_int_equal(rows_of(restarted, step, again), 10);
            assert_memory_equal(again, order + step * 10, sizeof again);
        }
        for (int i = 0; i < 300; i++) assert_int_equal(seen[order[i]]++, i / 100);
        assert_memory_not_equal(order, order + 100, sizeof seen);
        stw_batcher_destroy(steady);
        stw_batcher_destroy(restarted);
        stw_dataset_destroy(dataset);
    }
}

TEST(steps_may_be_asked_for_in_any_order) {
    stw_dataset *dataset = numbered_rows(23, WIDE, -1);
    stw_batcher *batcher = batcher_of(dataset, (stw_batch_plan){5, 1, .shuffle = true});
    int expected[20][5] = {0};
    for (int step = 0; step < 20; step++)
        assert_int_equal(rows_of(batcher, step, expected[step]), step % 5 == 4 ? 3 : 5);
    static const int steps[] = {19, 19, 3, 4, 4, 5, 0, 2, 1, 2, 3, 14, 15, 14};
    for (size_t i = 0; i < STW_COUNT(steps); i++) {
        int rows[5] = {0};
        rows_of(batcher, steps[i], rows);
        assert_memory_equal(rows, expected[steps[i]], sizeof rows);
    }
    const stw_batch *batch;
    assert_error(stw_batcher_get(batcher, -1, &batch), STW_INVALID_ARGUMENT, "no step -1");
    stw_batcher_destroy(batcher);
    stw_dataset_destroy(dataset);
}

TEST(parts_share_out_every_row_once) {
    stw_dataset *dataset = numbered_rows(23, NARROW, -1);
    int seen[23] = {0};
    for (int part = 0; part < 4; part++) {
        stw_batcher *batcher = batcher_of(dataset, (stw_batch_plan){INT64_MAX, 1, true, part, 4});
        int rows[23], count = rows_of(batcher, 7, rows);
        assert_int_equal(count, stw_batcher_rows(batcher));
        for (int i = 0; i < count; i++) seen[rows[i]] += rows[i] % 4 == part;
        stw_batcher_destroy(batcher);
    }
    for (int i = 0; i < 23; i++) assert_int_equal(seen[i], 1);
    stw_dataset_destroy(dataset);
}

TEST(a_plan_that_cannot_work_is_refused) {
    stw_dataset *dataset = numbered_rows(12, NARROW, 4);
    stw_batcher *batcher;
    static const struct {
        stw_batch_plan plan;
        const char *message;
    } cases[] = {
        {{.batch_size = 0}, "batch size is 0"},
        {{.batch_size = 3}, "exactly 4 rows"},
        {{.batch_size = 4, .parts = 2}, "there are 6 rows"},
        {{.batch_size = 4, .part = 12, .parts = 13}, "gets none of the 12 rows"},
        {{.batch_size = 4, .part = 2, .parts = 2}, "part 2 of 2"},
    };
    for (size_t i = 0; i < STW_COUNT(cases); i++)
        assert_error(stw_batcher_create(dataset, &cases[i].plan, &batcher), STW_INVALID_ARGUMENT,
                     cases[i].message);
    stw_batcher_destroy(batcher_of(dataset, (stw_batch_plan){.batch_size = 4}));
    stw_dataset_destroy(dataset);
}

TEST(the_shuffle_permutes_any_count) {
    for (int count = 1; count < 300; count++) {
        stw_shuffle shuffle = stw_shuffle_make(count, 9, count, 0);
        int seen[300] = {0};
        for (int i = 0; i < count; i++) seen[stw_shuffle_at(&shuffle, i)]++;
        for (int i = 0; i < count; i++) assert_int_equal(seen[i], 1);
    }
}

TEST(every_order_of_a_few_rows_is_about_as_likely) {
    int times[4][4][4] = {0};
    for (int epoch = 0; epoch < 24000; epoch++) {
        stw_shuffle s = stw_shuffle_make(4, 0, epoch, 0);
        times[stw_shuffle_at(&s, 0)][stw_shuffle_at(&s, 1)][stw_shuffle_at(&s, 2)]++;
    }
    for (int i = 0; i < 64; i++) {
        int a = i / 16, b = i / 4 % 4, c = i % 4;
        if (a != b && b != c && a != c) assert_in_range(times[a][b][c], 870, 1130);
    }
}

RUN_TESTS(CASE(restarts_keep_the_order_and_each_row_comes_once_an_epoch),
          CASE(steps_may_be_asked_for_in_any_order), CASE(parts_share_out_every_row_once),
          CASE(a_plan_that_cannot_work_is_refused), CASE(the_shuffle_permutes_any_count),
          CASE(every_order_of_a_few_rows_is_about_as_likely))
