/* File systems that lack something, as Lustre, NFS and CIFS may. The errors are injected. */
#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#include "base/fs.h"
#include "launch.h"

static stw_fs table;
static int lock_error;
static atomic_int refusals;

static stw_fs *replace_fs(void) {
    test_clock_start();
    refusals = 0;
    table = stw_system_fs;
    stw_fs_replace(&table);
    return &table;
}

static int refuse(int error) {
    refusals++;
    errno = error;
    return -1;
}

static void assert_trains_and_resumes(void) {
    EACH_API(api) {
        refusals = 0;
        assert_ok(run_whole((launch){.api = api, .last_step = 3}));
        launch run = {.api = api, .last_step = 7};
        start(&run);
        assert_int_equal(run.step, 3);
        assert_ok(finish(&run));
        assert_true(refusals > 0);
        assert_contains(saved_steps(), "6, 7");
        assert_trained_to(7);
    }
    assert_int_equal(logged("trying again"), 0);
}

static int refuse_lock(int fd, int operation) {
    (void)fd, (void)operation;
    return refuse(lock_error);
}

TEST(a_run_needs_no_locks) {
    replace_fs()->flock = refuse_lock;
    lock_error = ENOSYS;
    assert_trains_and_resumes();
    lock_error = ENOLCK;
    assert_trains_and_resumes();
}

static int sync_only_files(int fd) {
    struct stat about;
    return fstat(fd, &about) == 0 && S_ISDIR(about.st_mode) ? refuse(EINVAL)
                                                            : stw_system_fs.fsync(fd);
}

TEST(a_run_needs_no_directory_sync) {
    replace_fs()->fsync = sync_only_files;
    assert_trains_and_resumes();
}

static _Thread_local int stale_fd = -1, state_opens;

/* Two of three times, the state file is replaced just after it is opened. */
static int open_stale(const char *path, int flags) {
    int fd = stw_system_fs.open(path, flags);
    bool is_stale = strcmp(stw_path_base(path), "checkpoint") == 0 && ++state_opens % 3 != 0;
    stale_fd = is_stale ? fd : -1;
    return fd;
}

static ssize_t read_stale(int fd, void *data, size_t size, off_t offset) {
    return fd == stale_fd ? refuse(ESTALE) : stw_system_fs.pread(fd, data, size, offset);
}

static int close_stale(int fd) {
    if (fd == stale_fd) stale_fd = -1;
    return stw_system_fs.close(fd);
}

static void make_state_file_stale(void) {
    stw_fs *fs = replace_fs();
    fs->open = open_stale;
    fs->pread = read_stale;
    fs->close = close_stale;
}

TEST(a_run_reads_a_stale_state_file_again) {
    make_state_file_stale();
    assert_trains_and_resumes();
}

TEST(a_reader_follows_a_run_whose_state_file_goes_stale) {
    make_state_file_stale();
    launch run = {.last_step = 4};
    start(&run);
    for (int step = 1; step <= 3; step++) {
        train_to(&run, step);
        refusals = 0;
        stw_checkpoint_list *list;
        assert_ok(stw_checkpoint_list_read("run", &list));
        assert_null(stw_checkpoint_list_state_error(list));
        assert_int_equal(stw_checkpoint_list_latest(list)->step, step);
        stw_checkpoint_list_destroy(list);
        assert_true(refusals > 0);
    }
    assert_ok(finish(&run));
}

RUN_TESTS(CASE(a_run_needs_no_locks), CASE(a_run_needs_no_directory_sync),
          CASE(a_run_reads_a_stale_state_file_again),
          CASE(a_reader_follows_a_run_whose_state_file_goes_stale))
