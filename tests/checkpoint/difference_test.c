/* The bytes that a session tracks. tests/cli/test_diff.py has the tensors. */
#include "checkpoint/difference.h"

#include <string.h>

#include <steward/steward.h>

#include "support/test.h"
#include "support/toy_engine.h"

static const char *saved_with(const char *logdir, const char *name, const char *bytes) {
    stw_engine *engine = toy_engine();
    char *tracked = (char *)text("%s", bytes);
    assert_ok(stw_engine_track(engine, name, tracked, strlen(bytes), false));
    stw_training_options options = STW_TRAINING_OPTIONS_INIT;
    options.logdir = logdir;
    stw_session *session;
    assert_ok(stw_training_session_create(engine, &options, &session));
    assert_ok(stw_session_finish(session, NULL));
    stw_engine_destroy(engine);
    return text("%s/model.ckpt-0", logdir);
}

static void append(void *user, const stw_difference *found) {
    const char **all = user;
    *all = text("%s%s %d%d %zu/%zu at %zu;", *all, found->name, found->infos[0] != NULL,
                found->infos[1] != NULL, found->differing, found->count, found->largest_at);
}

static const char *differences(const char *a, const char *b) {
    const char *all = "";
    stw_comparison comparison = {append, .user = (void *)&all};
    assert_ok(stw_checkpoints_compare((const char *[]){a, b}, &comparison));
    return all;
}

TEST(tracked_bytes_are_compared_by_name_size_and_value) {
    const char *first = saved_with("a", "data", "1234");
    assert_string_equal(differences(first, saved_with("b", "data", "1234")), "");
    assert_string_equal(differences(first, saved_with("c", "data", "1x3x")), "data 11 2/4 at 1;");
    assert_string_equal(differences(first, saved_with("d", "data", "123")), "data 11 0/0 at 0;");
    assert_string_equal(differences(first, saved_with("e", "seed", "1234")),
                        "data 10 0/0 at 0;seed 01 0/0 at 0;");
}

RUN_TESTS(CASE(tracked_bytes_are_compared_by_name_size_and_value))
