/* The test's side of trainer.h. */
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <steward/bundle.h>
#include <steward/run_directory.h>

#include "base/fs.h"
#include "format/crc32c.h"
#include "support/tensorflow/trainer.h"

bool enter_api(api_kind which) {
    const char *directory = text("api-%d", which);
    if (which > TRAINING_SESSION) assert_int_equal(chdir(".."), 0);
    if (which == HAND_WRITTEN_LOOP) return false;
    assert_ok(stw_fs_make_directory(directory));
    assert_int_equal(chdir(directory), 0);
    return true;
}

report *wait_for(report *running) {
    int status;
    running->may_go_on = true;
    assert_int_equal(waitpid(running->pid, &status, 0), running->pid);
    running->exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
    return running;
}

report *kill_job(report *running) {
    assert_int_equal(kill(running->pid, SIGKILL), 0);
    if (wait_for(running)->exit_status != -SIGKILL) fail_msg("it had ended:\n%s", running->log);
    return running;
}

report *preempt_job(report *running, int signal) {
    assert_eventually(running->is_paused);
    assert_int_equal(kill(running->pid, signal), 0);
    assert_eventually(running->was_preempted);
    return running;
}

report *run_job(int exit_status, job work) {
    report *ended = wait_for(start_job(work));
    if (ended->exit_status != exit_status)
        fail_msg("api %d gave exit status %d:\n%s", work.api, ended->exit_status, ended->log);
    return ended;
}

static size_t count_checkpoint_files(const char *logdir) {
    stw_names files = {0};
    assert_ok(stw_fs_list(logdir, &files));
    size_t count = 0;
    for (size_t i = 0; i < files.count; i++) {
        if (files.items[i][0] == '.' && !strstr(files.items[i], ".steward-owner-"))
            assert_string_equal(files.items[i], ".steward-lock");
        count += strncmp(files.items[i], "model.ckpt", strlen("model.ckpt")) == 0;
    }
    stw_names_free(&files);
    return count;
}

const char *steps_in(const char *logdir) {
    stw_checkpoint_list *list;
    assert_ok(stw_checkpoint_list_read(logdir, &list));
    const char *steps = "";
    size_t files = 0;
    const stw_checkpoint_info *info;
    for (size_t i = 0; (info = stw_checkpoint_list_at(list, i)); i++) {
        stw_bundle *bundle;
        assert_ok(stw_bundle_open(info->prefix, &bundle));
        assert_ok(stw_bundle_verify(bundle, NULL));
        stw_bundle_close(bundle);
        steps = text("%" PRId64 "%s%s", info->step, i ? " " : "", steps);
        files += file_exists(text("%s.meta", info->prefix)) ? 3 : 2;
    }
    stw_checkpoint_list_destroy(list);
    assert_int_equal(count_checkpoint_files(logdir), files);
    return steps;
}

uint32_t checksum_at(const char *prefix, const char *name) {
    stw_bundle *bundle;
    stw_tensor *tensor;
    assert_ok(stw_bundle_open(prefix, &bundle));
    assert_ok(stw_bundle_read(bundle, name, &tensor));
    uint32_t checksum = stw_crc32c(0, stw_tensor_data(tensor), stw_tensor_byte_size(tensor));
    stw_tensor_destroy(tensor);
    stw_bundle_close(bundle);
    return checksum;
}

uint32_t weights_in(const char *logdir) {
    stw_checkpoint_list *list;
    assert_ok(stw_checkpoint_list_read(logdir, &list));
    assert_non_null(stw_checkpoint_list_latest(list));
    uint32_t checksum = checksum_at(stw_checkpoint_list_latest(list)->prefix, "w");
    stw_checkpoint_list_destroy(list);
    return checksum;
}

uint32_t weights_after(api_kind which, int64_t steps) {
    enum { REMEMBERED = 64 };
    static uint32_t known[REMEMBERED];
    bool is_usual = which != HAND_WRITTEN_LOOP && steps < REMEMBERED;
    if (is_usual && known[steps]) return known[steps];
    RUN(0, .api = which, .logdir = "uninterrupted", .last_step = steps);
    uint32_t checksum = weights_in("uninterrupted");
    assert_ok(stw_fs_remove_tree("uninterrupted"));
    if (is_usual) known[steps] = checksum;
    return checksum;
}
