#include "tensorflow/cluster/finish.h"

#include <inttypes.h>
#include <string.h>

#include <steward/run_directory.h>

#include "base/fs.h"
#include "base/options.h"
#include "checkpoint/files.h"

stw_status *stw_finish_init(stw_finish *finish, const stw_cluster *cluster,
                            const stw_training_options *run) {
    stw_training_options whole = STW_TRAINING_OPTIONS_INIT;
    STW_TRY(STW_READ_OPTIONS(&whole, run));
    if (!stw_is_given(whole.logdir))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "give every task of a cluster the same logdir");
    if (stw_path_is_url(whole.logdir))
        return stw_status_format(
            STW_INVALID_ARGUMENT,
            "'%s' is a URL, and the tasks of a cluster need a file system that they share",
            whole.logdir);
    STW_TRY(stw_path_absolute(whole.logdir, &finish->directory));
    STW_TRY(stw_path_format(&finish->file, "%s/" STW_FINISHED_FILE, finish->directory.text));
    if (cluster->options.goal) return stw_path_format(&finish->goal, "%s", cluster->options.goal);
    return stw_path_format(&finish->goal, "last_step %" PRId64, whole.last_step);
}

stw_status *stw_finish_newest(const stw_finish *finish, int64_t *out_step, stw_path *out_prefix) {
    stw_checkpoint_list *list;
    STW_TRY(stw_checkpoint_list_read(finish->directory.text, &list));
    const stw_checkpoint_info *newest = stw_checkpoint_list_latest(list);
    *out_step = newest ? newest->step : -1;
    stw_status *status =
        out_prefix ? stw_path_format(out_prefix, "%s", newest ? newest->prefix : "") : NULL;
    stw_checkpoint_list_destroy(list);
    return status;
}

static stw_status *describe(const stw_finish *finish, stw_path *out) {
    int64_t step;
    STW_TRY(stw_finish_newest(finish, &step, NULL));
    return stw_path_format(out, "checkpoint: %" PRId64 "\ngoal: %s\n", step, finish->goal.text);
}

stw_status *stw_finish_check(const stw_finish *finish, bool *out_is_finished) {
    stw_buffer found = {0};
    stw_path wanted;
    stw_status *status = stw_fs_read(finish->file.text, sizeof wanted.text, &found);
    if (!status) status = describe(finish, &wanted);
    *out_is_finished = !status && strcmp((char *)found.items, wanted.text) == 0;
    stw_buffer_free(&found);
    return stw_status_ignore(status, STW_CODE_BIT(STW_NOT_FOUND) | STW_CODE_BIT(STW_DATA_LOSS));
}

stw_status *stw_finish_mark(const stw_finish *finish) {
    stw_path text;
    STW_TRY(describe(finish, &text));
    STW_TRY(stw_fs_replace_file(finish->file.text, text.text, strlen(text.text)));
    return stw_fs_sync(finish->directory.text);
}

stw_status *stw_finish_unmark(const stw_finish *finish) {
    return stw_fs_remove(finish->file.text);
}
