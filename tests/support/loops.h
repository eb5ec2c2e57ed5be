/* What the tests of a loop's state share. */
#ifndef STW_TEST_LOOPS_H
#define STW_TEST_LOOPS_H

#include <steward/steward.h>

/* For the directory "run", with a save after each step, and no second try of one that fails. */
stw_loop_options loop_options(int64_t last_step);

/* Reads the first number of a tensor in "run". */
double saved_number(int64_t step, const char *name);

/* Gives the current step up, so that the loop goes back to its last checkpoint. */
void retry_step(stw_loop *loop);

#endif
