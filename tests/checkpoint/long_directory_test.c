/* A save takes short cuts, so that it need not go through a directory of many checkpoints. */
#include "base/fs.h"
#include "support/loops.h"
#include "support/test.h"

static int skip_sync(int fd) {
    (void)fd;
    return 0;
}

static stw_status *train(int64_t last_step, int keep) {
    stw_loop_options options = loop_options(last_step);
    options.keep = keep;
    options.snapshot_limit = 0;
    int64_t count = 0;
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track(loop, "count", STW_INT64, &count, 0, NULL);
    while (stw_loop_next(loop, NULL)) count++;
    return stw_loop_finish(loop);
}

static void skip_syncs(void) {
    static stw_fs table;
    table = stw_system_fs;
    table.fsync = skip_sync;
    stw_fs_replace(&table);
}

TEST(a_checkpoint_that_was_deleted_by_hand_does_not_count_towards_keep) {
    skip_syncs();
    assert_ok(train(70, 80));
    assert_ok(stw_fs_remove("run/model.ckpt-30.index"));
    assert_ok(train(80, 80));
    assert_true(file_exists("run/model.ckpt-0.index"));
    assert_ok(train(81, 80));
    assert_false(file_exists("run/model.ckpt-0.index"));
    assert_true(file_exists("run/model.ckpt-1.index"));
}

TEST(what_is_left_of_an_earlier_checkpoint_of_that_name_does_no_harm) {
    assert_ok(train(1, 1));
    write_text("run/model.ckpt-2.meta", "of another program");
    write_text("run/model.ckpt-3.data-00002-of-00004", "likewise");
    for (int step = 2; step <= 4; step++) {
        assert_ok(train(step, 1));
        assert_true(saved_number(step, "count") == step);
        assert_false(file_exists("run/model.ckpt-2.meta"));
    }
    assert_false(file_exists("run/model.ckpt-3.data-00002-of-00004"));
}

RUN_TESTS(CASE(a_checkpoint_that_was_deleted_by_hand_does_not_count_towards_keep),
          CASE(what_is_left_of_an_earlier_checkpoint_of_that_name_does_no_harm))
