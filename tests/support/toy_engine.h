/* A small engine that needs no TensorFlow, for ThreadSanitizer and for tests that must be quick.
 *
 *     global_step, w   variables, int64 and float64; a session starts with both uninitialised
 *     train            adds 1 to global_step, and moves w on in a way that depends on every step
 *     loss             w; computed by `train`
 *     noop, block      do nothing; wait until the session is closed
 *     enqueue, dequeue of the queue "queue", which holds 2 */
#ifndef STW_TEST_TOY_ENGINE_H
#define STW_TEST_TOY_ENGINE_H

#include <steward/session.h>

stw_engine *toy_engine(void);

/* Has `fn` called before each op and fetch of every session, on the running thread and with no lock
 * held. An error fails the run. Set it before any session runs. */
void toy_engine_intercept(stw_engine *engine, stw_status *(*fn)(void *user, const char *name),
                          void *user);

/* What w is after `steps` uninterrupted steps. */
double toy_weight(int64_t steps);

/* Asserts that a fetch on the raw session works. */
double toy_fetch(stw_session *session, const char *name);

#endif
