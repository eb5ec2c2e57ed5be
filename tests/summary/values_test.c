/* What the summaries hold is for TensorBoard to judge, in test_tensorboard.py. */
#include <math.h>

#include "support/events.h"
#include "support/test.h"

typedef stw_status *add_fn(stw_event_writer *, const char *, const stw_tensor *, int64_t);

static stw_event_writer *writer;

static stw_status *add_zeros(add_fn *add, stw_dtype dtype, int rank, const int64_t *dims) {
    stw_tensor *tensor;
    assert_ok(stw_tensor_create(dtype, rank, dims, &tensor));
    stw_status *status = add(writer, "t", tensor, 1);
    stw_tensor_destroy(tensor);
    return status;
}

TEST(every_kind_reads_back_as_itself) {
    assert_ok(stw_event_writer_create("run", NULL, &writer));
    assert_ok(add_zeros(stw_event_writer_histogram, STW_BFLOAT16, 1, (int64_t[]){0}));
    assert_ok(add_zeros(stw_event_writer_image, STW_FLOAT16, 3, (int64_t[]){2, 3, 4}));
    assert_ok(add_zeros(stw_event_writer_image, STW_UINT8, 2, (int64_t[]){1, 1}));
    for (int step = 2; step <= 3; step++)
        assert_ok(stw_event_writer_text(writer, "note", "", step));
    assert_ok(stw_event_writer_hparams(writer, &(stw_hparam){.name = "rate", .number = 1}, 1));
    assert_ok(stw_event_writer_summary(writer, NULL, 0, 4));
    assert_int_equal(logged("first hyperparameters"), 0);
    assert_ok(stw_event_writer_hparams(writer, NULL, 0));
    assert_int_equal(logged("first hyperparameters"), 1);
    assert_ok(stw_event_writer_finish(writer));
    assert_contains(events_in("run"), "version histogram:t@1 image:t@1 image:t@1 text:note@2 "
                                      "text:note@3 hparams:_hparams_/session_start_info@0");
}

TEST(extreme_values_never_fail) {
    double values[][3] = {
        {NAN, INFINITY, -INFINITY}, {-1.7e308, 1.7e308, 0}, {0, 5e-324, 0}, {0, 2e-322, 0}};
    assert_ok(stw_event_writer_create("run", NULL, &writer));
    for (size_t i = 0; i < STW_COUNT(values); i++) {
        stw_tensor *tensor;
        assert_ok(
            stw_tensor_wrap(STW_FLOAT64, 2, (int64_t[]){1, 3}, values[i], NULL, NULL, &tensor));
        assert_ok(stw_event_writer_histogram(writer, "h", tensor, 0));
        assert_ok(stw_event_writer_image(writer, "i", tensor, 0));
        stw_tensor_destroy(tensor);
    }
    assert_ok(stw_event_writer_finish(writer));
}

TEST(unsuitable_values_are_refused_and_leave_nothing) {
    const stw_code bad = STW_INVALID_ARGUMENT;
    add_fn *image = stw_event_writer_image;
    assert_ok(stw_event_writer_create("run", NULL, &writer));
    assert_error(add_zeros(stw_event_writer_histogram, STW_STRING, 0, NULL), bad, "real numbers");
    assert_error(stw_event_writer_histogram(writer, "t", NULL, 0), bad, "'t' is NULL");
    assert_error(add_zeros(image, STW_INT32, 2, (int64_t[]){2, 2}), bad, "'t' is int32[2,2]");
    assert_error(add_zeros(image, STW_UINT8, 3, (int64_t[]){3, 8, 8}), bad, "[height,width]");
    assert_error(add_zeros(image, STW_UINT8, 0, NULL), bad, "[height,width]");
    assert_error(add_zeros(image, STW_UINT8, 2, (int64_t[]){0, 2}), bad, "1 to 65535");
    assert_error(add_zeros(image, STW_UINT8, 2, (int64_t[]){1, 65536}), bad, "1 to 65535");
    assert_error(stw_event_writer_text(writer, "t", NULL, 0), bad, "NULL");
    assert_error(stw_event_writer_hparams(writer, NULL, 1), bad, "NULL");
    assert_error(stw_event_writer_hparams(writer, &(stw_hparam){0}, 1), bad, "name is empty");
    stw_hparam hparam = {.name = "optimizer", .kind = STW_HPARAM_STRING};
    assert_error(stw_event_writer_hparams(writer, &hparam, 1), bad, "'optimizer' is not");
    hparam.string = "\xff";
    assert_error(stw_event_writer_hparams(writer, &hparam, 1), bad, "UTF-8");
    assert_ok(stw_event_writer_finish(writer));
    assert_string_equal(files_in("run"), "");
}

RUN_TESTS(CASE(every_kind_reads_back_as_itself), CASE(extreme_values_never_fail),
          CASE(unsuitable_values_are_refused_and_leave_nothing))
