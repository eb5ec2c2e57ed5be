#include "base/thread.h"

#include <sched.h>
#include <signal.h>

#include "base/memory.h"

static stw_status *spawn(void *(*fn)(void *), void *argument, const pthread_attr_t *attributes,
                         pthread_t *out) {
    static const int faults[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV};
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    for (size_t i = 0; i < STW_COUNT(faults); i++) sigdelset(&blocked, faults[i]);

    pthread_t thread;
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    int error = pthread_create(&thread, attributes, fn, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) return stw_status_from_errno(error, "cannot start a thread");

    if (out)
        *out = thread;
    else
        pthread_detach(thread);
    return NULL;
}

stw_status *stw_thread_spawn(void *(*fn)(void *), void *argument, pthread_t *out) {
    return spawn(fn, argument, NULL, out);
}

int stw_core_count(void) {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 0;
}

/* Gives the cores that this thread may use, except its current one, and returns their count. */
static size_t find_other_cores(cpu_set_t *out) {
    int own = sched_getcpu();
    if (own < 0 || sched_getaffinity(0, sizeof *out, out) != 0) return 0;
    CPU_CLR((size_t)own, out);
    return (size_t)CPU_COUNT(out);
}

stw_status *stw_thread_spawn_on_other_core(void *(*fn)(void *), void *argument, pthread_t *out) {
    cpu_set_t cores;
    pthread_attr_t attributes;
    if (find_other_cores(&cores) == 0 || pthread_attr_init(&attributes) != 0)
        return spawn(fn, argument, NULL, out);
    (void)pthread_attr_setaffinity_np(&attributes, sizeof cores, &cores); /* best effort */
    stw_status *status = spawn(fn, argument, &attributes, out);
    pthread_attr_destroy(&attributes);
    if (!status) return NULL;
    stw_status_free(status); /* a sandbox may forbid the choice of cores */
    return spawn(fn, argument, NULL, out);
}

void stw_run_on_cores(void *(*fn)(void *), void *argument, size_t size) {
    enum { MOST_HELPERS = 7, BYTES_PER_HELPER = 4 << 20 }; /* more are limited by bandwidth */
    size_t other_cores = find_other_cores(&(cpu_set_t){0});

    pthread_t helpers[MOST_HELPERS];
    size_t count = 0;
    for (; count < other_cores && count < MOST_HELPERS && count < size / BYTES_PER_HELPER;
         count++) {
        stw_status *status = stw_thread_spawn_on_other_core(fn, argument, &helpers[count]);
        stw_status_free(status);
        if (status) break;
    }
    fn(argument);
    while (count > 0) pthread_join(helpers[--count], NULL);
}

typedef struct {
    size_t count;
    stw_status *(*fn)(void *user, size_t index);
    void *user;
    atomic_size_t next;
    stw_status *_Atomic error;
} shared_work;

static void *process_indexes(void *argument) {
    shared_work *work = argument;
    for (size_t i; !work->error && (i = work->next++) < work->count;) {
        stw_status *status = work->fn(work->user, i);
        if (status && !atomic_compare_exchange_strong(&work->error, &(stw_status *){NULL}, status))
            stw_status_free(status);
    }
    return NULL;
}

stw_status *stw_for_each_on_cores(size_t count, size_t size,
                                  stw_status *(*fn)(void *user, size_t index), void *user) {
    shared_work work = {.count = count, .fn = fn, .user = user};
    stw_run_on_cores(process_indexes, &work, size);
    return work.error;
}
