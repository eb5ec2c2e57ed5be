/* A group whose ranks are threads of the test. */
#ifndef STW_TEST_RANKS_H
#define STW_TEST_RANKS_H

#include <steward/steward.h>

/* One rank's program. It must not use cmocka's assertions, which belong to the main thread. */
typedef stw_status *rank_program(const stw_group *group);

/* Runs `size` ranks to their ends. They must all return the same, which the caller then owns. A
 * rank that returns while another waits for it fails the test. */
stw_status *run_ranks(int size, rank_program *program);

/* Of the latest run: the exchanges, and the bytes that one rank received in them. */
extern size_t exchange_count;
extern size_t exchanged_bytes;

#endif
