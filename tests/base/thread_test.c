#include "base/thread.h"

#include <sched.h>

#include "base/memory.h"
#include "support/test.h"

enum { ENOUGH_FOR_ALL_CORES = 1 << 30 };

static void *count_cores(void *out_count) {
    *(int *)out_count = stw_core_count();
    return NULL;
}

static int cores_of_a_thread_aside(void) {
    int count = 0;
    pthread_t thread;
    assert_ok(stw_thread_spawn_on_other_core(count_cores, &count, &thread));
    assert_int_equal(pthread_join(thread, NULL), 0);
    return count;
}

TEST(a_thread_aside_leaves_one_core_unless_that_is_the_only_one) {
    int cores = stw_core_count();
    assert_int_equal(cores_of_a_thread_aside(), cores > 1 ? cores - 1 : 1);

    cpu_set_t all, one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    int count = cores_of_a_thread_aside();
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
    assert_int_equal(count, 1);
}

static stw_status *visit(void *visits, size_t index) {
    ((atomic_int *)visits)[index]++;
    return NULL;
}

TEST(work_on_all_cores_visits_each_index_once) {
    static atomic_int visits[100001];
    size_t count = STW_COUNT(visits) - 1;
    assert_ok(stw_for_each_on_cores(count, ENOUGH_FOR_ALL_CORES, visit, visits));
    for (size_t i = 0; i <= count; i++) assert_int_equal(visits[i], i < count);
}

static stw_status *fail_from_ten(void *calls, size_t index) {
    ++*(atomic_int *)calls;
    return index < 10 ? NULL : stw_status_create(STW_DATA_LOSS, "a bad one");
}

TEST(an_error_ends_the_work_and_is_returned) {
    atomic_int calls = 0;
    assert_error(stw_for_each_on_cores(100000, ENOUGH_FOR_ALL_CORES, fail_from_ten, &calls),
                 STW_DATA_LOSS, "a bad one");
    assert_in_range(calls, 11, 10 + stw_core_count()); /* each thread may meet one */
}

RUN_TESTS(CASE(a_thread_aside_leaves_one_core_unless_that_is_the_only_one),
          CASE(work_on_all_cores_visits_each_index_once),
          CASE(an_error_ends_the_work_and_is_returned))
