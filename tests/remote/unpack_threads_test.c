/* The first launch in a download moves its checkpoints to the top, and may be cut short. */
#include <errno.h>
#include <string.h>

#include "remote/download.h"
#include "remote/trainer.h"
#include "support/disk.h"

#define RUN "/run"

static trainer run;

static void copy_onto(disk *to, const char *name) {
    stw_buffer bytes = {0};
    stw_path path, folder;
    stw_fs_replace(&stw_system_fs);
    assert_ok(stw_fs_read(text("store/%s", name), SIZE_MAX, &bytes));
    disk_mount(to, (disk_faults){0}, NULL);
    assert_ok(stw_path_format(&path, RUN "/%s", name));
    assert_ok(stw_path_parent(path.text, &folder));
    assert_ok(stw_fs_make_directories(folder.text));
    assert_ok(stw_fs_replace_file(path.text, bytes.items, bytes.count));
    stw_buffer_free(&bytes);
}

/* It has two checkpoints with a frozen shard. */
static disk download(bool has_links) {
    fake_store_start((fake_hooks){0});
    new_trainer(&run, 3)->has_base = true;
    assert_ok(train(&run));
    stw_names names = {0};
    assert_ok(stw_fs_list_tree("store", &names));
    disk result = disk_empty();
    result.has_no_links = !has_links;
    for (size_t i = 0; i < names.count; i++) copy_onto(&result, names.items[i]);
    stw_names_free(&names);
    run.options.logdir = RUN;
    return result;
}

static bool reads_and_resumes(void *user, disk *left) {
    (void)user;
    disk_mount(left, (disk_faults){0}, NULL);
    assert_string_equal(steps_in(RUN), "3 2");
    run.options.last_step = 4;
    assert_ok(train(&run));
    assert_int_equal(run.first_step, 3);
    assert_string_equal(steps_in(RUN), "4 3");
    assert_int_equal(logged("damaged"), 0);

    stw_names names = {0};
    assert_ok(stw_fs_list_tree(RUN, &names));
    for (size_t i = 0; i < names.count; i++) assert_null(strstr(names.items[i], "/model.ckpt"));
    stw_names_free(&names);
    return true;
}

static void cut_throughout(bool has_links) {
    disk fresh = download(has_links);
    disk_history history = {0};
    disk_mount(&fresh, (disk_faults){0}, &history);
    assert_ok(stw_download_unpack(RUN));
    assert_true(history.count > 0);
    for (size_t i = 0; i < history.count; i++)
        assert_true(disk_each_power_cut(&history.items[i], 3, reads_and_resumes, NULL));
    free(history.items);
    disk_free_all();
}

TEST(a_power_cut_loses_no_checkpoint) {
    cut_throughout(true);
}

TEST(nor_does_one_on_a_disk_without_links) {
    cut_throughout(false);
}

TEST(a_call_that_fails_loses_no_checkpoint) {
    const disk fresh = download(true);
    for (int call = 1, calls = 1; call <= calls; call++) {
        disk used = fresh;
        disk_mount(&used, (disk_faults){.failing_call = call, .error = EIO}, NULL);
        stw_status_free(stw_download_unpack(RUN));
        if (disk_calls() >= call) calls++;
        reads_and_resumes(NULL, &used);
    }
    disk_free_all();
}

RUN_TESTS(CASE(a_power_cut_loses_no_checkpoint), CASE(nor_does_one_on_a_disk_without_links),
          CASE(a_call_that_fails_loses_no_checkpoint))
