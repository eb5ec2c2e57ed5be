#include "base/thread.h"

#include <sched.h>
#include <signal.h>

#include "base/memory.h"

stw_status *stw_thread_spawn(void *(*fn)(void *), void *argument, pthread_t *out) {
    static const int faults[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV};
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    for (size_t i = 0; i < STW_COUNT(faults); i++) sigdelset(&blocked, faults[i]);

    pthread_t thread;
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    int error = pthread_create(&thread, NULL, fn, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) return stw_status_from_errno(error, "cannot start a thread");

    if (out)
        *out = thread;
    else
        pthread_detach(thread);
    return NULL;
}

void stw_run_on_cores(void *(*fn)(void *), void *argument, size_t size) {
    enum { MOST_HELPERS = 7, BYTES_PER_HELPER = 4 << 20 }; /* more would only wait for memory */
    cpu_set_t cores;
    size_t other_cores =
        sched_getaffinity(0, sizeof cores, &cores) ? 0 : (size_t)CPU_COUNT(&cores) - 1;

    pthread_t helpers[MOST_HELPERS];
    size_t count = 0;
    for (; count < other_cores && count < MOST_HELPERS && count < size / BYTES_PER_HELPER;
         count++) {
        stw_status *status = stw_thread_spawn(fn, argument, &helpers[count]);
        stw_status_free(status);
        if (status) break;
    }
    fn(argument);
    while (count > 0) pthread_join(helpers[--count], NULL);
}
