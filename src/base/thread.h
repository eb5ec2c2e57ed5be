#ifndef STW_BASE_THREAD_H
#define STW_BASE_THREAD_H

#include <pthread.h>

#include "base/status.h"

/* Starts a thread that takes no asynchronous signals, so that they reach the program's own
 * threads. With `out` NULL the thread is detached. */
STW_SHARED STW_MUST_USE stw_status *stw_thread_spawn(void *(*fn)(void *), void *argument,
                                                     pthread_t *out);

#endif
