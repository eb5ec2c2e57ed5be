#include "base/thread.h"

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
