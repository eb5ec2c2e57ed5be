#include "state/snapshot.h"
#include "support/test.h"

#define MIB ((size_t)1 << 20)

static bool suits(size_t size, uint64_t room, size_t held, bool has_stepped) {
    return size <= stw_snapshot_budget((stw_memory_room){room, STW_UNLIMITED}, held, has_stepped);
}

TEST(a_copy_leaves_as_much_again_and_before_a_step_far_more) {
    assert_true(suits(400 * MIB, 1000 * MIB, 0, true));
    assert_false(suits(600 * MIB, 1000 * MIB, 0, true));
    assert_true(suits(20 * MIB, 1000 * MIB, 0, false));
    assert_false(suits(50 * MIB, 1000 * MIB, 0, false));
}

TEST(a_copy_does_not_crowd_itself_out) {
    assert_true(suits(400 * MIB, 600 * MIB, 400 * MIB, true));
    assert_false(suits(400 * MIB, 300 * MIB, 400 * MIB, true));
}

TEST(the_users_limit_caps_the_copy) {
    assert_int_equal(stw_snapshot_limit(0, 8, true, 1), 0);
    assert_int_equal(stw_snapshot_limit(100, 8, true, 1), 100);
    assert_true(stw_snapshot_limit(INT64_MAX, 8, true, 1) < (size_t)1 << 50);
}

RUN_TESTS(CASE(a_copy_leaves_as_much_again_and_before_a_step_far_more),
          CASE(a_copy_does_not_crowd_itself_out), CASE(the_users_limit_caps_the_copy))
