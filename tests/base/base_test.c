#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/dtype.h"
#include "base/fs.h"
#include "base/options.h"
#include "base/path.h"
#include "base/tensor.h"
#include "support/test.h"

TEST(a_status_gains_context_and_keeps_its_code_and_mark) {
    stw_status *status = stw_status_create(STW_DATA_LOSS, "100% bad");
    status = stw_status_annotate(status, "step %d", 3);
    stw_status *clone = stw_status_clone(status);
    assert_false(stw_status_is_nan(clone));
    assert_error(stw_status_first(clone, status), STW_DATA_LOSS, "step 3: 100% bad");
    status = stw_status_annotate(stw_nan_error("'%s' is NaN", "w"), "step 3");
    clone = stw_status_clone(status);
    assert_true(stw_status_is_nan(clone));
    assert_error(stw_status_first(clone, status), STW_FAILED_PRECONDITION, "step 3: 'w' is NaN: ");
    assert_null(stw_status_annotate(stw_status_create(STW_OK, "fine"), "context"));
}

TEST(numbers_are_read_from_every_width) {
    assert_true(stw_dtype_number(STW_FLOAT16, &(uint16_t){0xc100}) == -2.5);
    assert_true(stw_dtype_number(STW_FLOAT16, &(uint16_t){1}) == ldexp(1, -24));
    assert_true(stw_dtype_number(STW_BFLOAT16, &(uint16_t){0x3fc0}) == 1.5);
    assert_true(stw_dtype_number(STW_FLOAT8_E4M3FN, &(uint8_t){0x7e}) == 448);
    assert_true(stw_dtype_number(STW_FLOAT8_E4M3FN, &(uint8_t){0x81}) == -ldexp(1, -9));
    assert_true(isnan(stw_dtype_number(STW_FLOAT8_E4M3FN, &(uint8_t){0x7f})));
    assert_true(stw_dtype_number(STW_FLOAT8_E5M2, &(uint8_t){0xfc}) == -INFINITY);
    assert_true(stw_dtype_number(STW_COMPLEX64, (float[]){3, 4}) == 3);
    assert_true(stw_dtype_number(STW_FLOAT32, &(float){-INFINITY}) == -INFINITY);
    assert_true(stw_dtype_number(STW_FLOAT64, &(double){1e-310}) == 1e-310);
    assert_true(stw_dtype_number(STW_INT8, &(int8_t){-128}) == -128);
    assert_true(stw_dtype_number(STW_INT64, &(int64_t){-5}) == -5);
    assert_true(stw_dtype_number(STW_UINT32, &(uint32_t){UINT32_MAX}) == UINT32_MAX);
}

TEST(nan_is_found_and_infinity_is_not_nan) {
    float values[] = {1, INFINITY, -INFINITY, -NAN};
    assert_false(stw_dtype_any_nan(STW_FLOAT32, values, 3 * sizeof *values));
    assert_true(stw_dtype_any_nan(STW_FLOAT32, values, sizeof values));
    assert_true(stw_dtype_any_nan(STW_COMPLEX64, values, sizeof values));
    assert_false(stw_dtype_any_nan(STW_INT32, values, sizeof values));
    assert_true(stw_dtype_any_nan(STW_FLOAT16, &(uint16_t){0x7c01}, 2));
    assert_false(stw_dtype_any_nan(STW_BFLOAT16, &(uint16_t){0x7c01}, 2));
    assert_true(stw_dtype_any_nan(STW_FLOAT64, &(double){NAN}, 8));
}

TEST(impossible_shapes_are_refused) {
    stw_tensor *tensor;
    const int64_t huge[] = {INT64_C(1) << 40, INT64_C(1) << 40};
    assert_error(stw_tensor_create(STW_INT8, 2, huge, &tensor), STW_INVALID_ARGUMENT, "too large");
    assert_error(stw_tensor_create(STW_INT8, 1, (int64_t[]){-1}, &tensor), STW_INVALID_ARGUMENT,
                 "negative");
    assert_error(stw_tensor_create(STW_VARIANT, 0, NULL, &tensor), STW_INVALID_ARGUMENT, "variant");
    assert_null(tensor);
}

TEST(a_clone_has_its_own_strings) {
    stw_tensor *tensor;
    stw_tensor *clone;
    assert_ok(stw_tensor_create(STW_STRING, 1, (int64_t[]){2}, &tensor));
    assert_ok(stw_tensor_set_string(tensor, 1, "a\0b", 3));
    assert_ok(stw_tensor_clone(tensor, &clone));
    stw_tensor_destroy(tensor);
    const stw_bytes *strings = stw_tensor_data(clone);
    assert_int_equal(strings[0].size, 0);
    assert_memory_equal(strings[1].data, "a\0b", 4);
    stw_tensor_destroy(clone);
}

TEST(descriptions_are_cut_to_fit) {
    const stw_tensor_info info = {"x", STW_FLOAT32, 2, (int64_t[]){-1, 784}};
    stw_description description;
    assert_string_equal(stw_tensor_info_describe(&info, description, 128), "float32[?,784]");
    assert_string_equal(stw_tensor_info_describe(&info, description, 10), "float32[?");
}

TEST(options_from_older_headers_keep_the_new_defaults) {
    size_t options[3] = {sizeof options, 1, 2};
    assert_ok(stw_read_options(options, (size_t[]){2 * sizeof(size_t), 7}, sizeof options));
    assert_memory_equal(options, ((size_t[]){sizeof options, 7, 2}), sizeof options);
    assert_error(stw_read_options(options, &(size_t){0}, sizeof options), STW_INVALID_ARGUMENT,
                 "_INIT macro");
}

TEST(directories_are_made_with_their_parents) {
    assert_ok(stw_fs_make_directories("a//b/c/"));
    write_text("a/b/c/file", "x");
    assert_error(stw_fs_make_directories("a/b/c/file/d"), STW_FAILED_PRECONDITION,
                 "'a/b/c/file' is not a directory");
    assert_error(stw_fs_make_directories("gs://bucket/run"), STW_INVALID_ARGUMENT, "URL");
    assert_string_equal(files_in("."), "a");
}

TEST(removing_a_tree_follows_no_links) {
    assert_ok(stw_fs_make_directories("keep"));
    assert_ok(stw_fs_make_directories("tree/inner"));
    write_text("keep/file", "x");
    assert_int_equal(symlink("../../keep", "tree/inner/link"), 0);
    assert_ok(stw_fs_remove_tree("tree"));
    assert_string_equal(files_in("."), "keep");
    assert_string_equal(files_in("keep"), "file");
}

static int no_links(const char *from, const char *to) {
    (void)from, (void)to;
    errno = EPERM;
    return -1;
}

TEST(a_file_system_without_links_gets_a_copy) {
    static stw_fs table;
    table = stw_system_fs;
    table.link = no_links;
    stw_fs_replace(&table);
    write_text("a", text("%100000s", "end"));
    assert_ok(stw_fs_duplicate("a", "b"));
    assert_string_equal(read_text("b"), read_text("a"));
    assert_string_equal(files_in("."), "a, b");
}

RUN_TESTS(CASE(a_status_gains_context_and_keeps_its_code_and_mark),
          CASE(numbers_are_read_from_every_width), CASE(nan_is_found_and_infinity_is_not_nan),
          CASE(impossible_shapes_are_refused), CASE(a_clone_has_its_own_strings),
          CASE(descriptions_are_cut_to_fit), CASE(options_from_older_headers_keep_the_new_defaults),
          CASE(directories_are_made_with_their_parents), CASE(removing_a_tree_follows_no_links),
          CASE(a_file_system_without_links_gets_a_copy))
