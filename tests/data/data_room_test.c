#include "data/room.h"
#include "support/test.h"

TEST(data_larger_than_the_free_memory_is_refused) {
    assert_ok(stw_data_check_room(32 << 20));
    assert_error(stw_data_advise_on_memory(stw_data_check_room((size_t)1 << 50)),
                 STW_RESOURCE_EXHAUSTED, "tf.data");
}

RUN_TESTS(CASE(data_larger_than_the_free_memory_is_refused))
