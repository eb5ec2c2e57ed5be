/* Small engines that need no TensorFlow, for ThreadSanitizer and for tests that must be quick.
 *
 * A session starts with its variables uninitialised. A tensor is "name" or "name:0", and a run
 * computes it once. A traced run's metadata names one node, "toy". */
#ifndef STW_TEST_TOY_ENGINE_H
#define STW_TEST_TOY_ENGINE_H

#include <steward/session.h>

/*     global_step, w   variables, int64 and float64
 *     train            adds 1 to global_step, and moves w on in a way that depends on every step
 *     loss             w; computed by `train`
 *     noop, block      do nothing; wait until the session is closed
 *     enqueue, dequeue of the queue "queue", which holds 2 */
stw_engine *toy_engine(void);

/* A model with no loss, and the only one with a graph and a meta graph. Both are stubs.
 *
 *     global_step, total          variables that start at 0
 *     inc, add                    add 1 to global_step, or x to total, and give the result
 *     a, b, c, x                  placeholders
 *     a_b, a_b_c, x_plus_1, echo  their sums, and x as it was fed
 *     zero, five, ten, nan        constants, with `dozen` for [0 ... 11] and `word` for "word"
 *     one_summary, count_summary  the scalars "one", and "count" of how often that was computed
 *     put, take, close            of the queue "queue", whose elements are all 5 */
stw_engine *toy_counter(void);

/* Has only the constant `five`. */
stw_engine *toy_stepless(void);

/* Has `fn` called before each op and fetch of every session, on the running thread and with no lock
 * held. An error fails the run. Set it before any session runs. */
void toy_engine_intercept(stw_engine *engine, stw_status *(*fn)(void *user, const char *name),
                          void *user);

/* Has the store take snapshots, so that saves go on in the background. Call it before any session
 * runs. */
void toy_engine_allow_snapshots(stw_engine *engine);

/* What w is after `steps` uninterrupted steps. */
double toy_weight(int64_t steps);

/* Asserts that a fetch on the raw session works. */
double toy_fetch(stw_session *session, const char *name);

#endif
