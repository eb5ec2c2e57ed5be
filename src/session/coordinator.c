#include "session/coordinator.h"

#include <stdlib.h>

#include <steward/log.h>

#include "base/clock.h"
#include "base/thread.h"
#include "session/session.h"

struct stw_coordinator {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    atomic_size_t references; /* the owner, and each thread until it has left */
    atomic_bool stop;         /* changes under the mutex; read without it on every step */
    uint32_t clean_stop_codes;
    stw_status *error;
    bool joined;
    stw_session *session;
    STW_ARRAY(stw_thread *) threads; /* the running ones that a join waits for */
};

struct stw_thread {
    stw_coordinator *coordinator;
    stw_session *session;
    char *name;
    bool abandoned; /* a join gave up on it, so its error no longer counts */
    stw_thread_fn *fn;
    void *user;
    void (*release)(void *user);
};

stw_status *stw_coordinator_create(uint32_t clean_stop_codes, stw_coordinator **out) {
    *out = malloc(sizeof **out);
    if (!*out) return stw_out_of_memory();
    **out = (stw_coordinator){
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .references = 1,
        .clean_stop_codes = clean_stop_codes,
    };
    return NULL;
}

stw_coordinator *stw_coordinator_retain(stw_coordinator *coordinator) {
    coordinator->references++;
    return coordinator;
}

void stw_coordinator_release(stw_coordinator *coordinator) {
    if (!coordinator || --coordinator->references > 0) return;
    stw_session_release(coordinator->session);
    stw_status_free(coordinator->error);
    free(coordinator->threads.items);
    free(coordinator);
}

void stw_coordinator_destroy(stw_coordinator *coordinator) {
    if (!coordinator) return;
    stw_status_free(stw_coordinator_request_stop(coordinator, NULL));
    stw_coordinator_release(coordinator);
}

void stw_coordinator_set_session(stw_coordinator *coordinator, stw_session *session) {
    pthread_mutex_lock(&coordinator->mutex);
    stw_session *previous = coordinator->session;
    coordinator->session = session ? stw_session_retain(session) : NULL;
    pthread_mutex_unlock(&coordinator->mutex);
    stw_session_release(previous);
}

/* ---- Stopping ---- */

static stw_status *stop_locked(stw_coordinator *coordinator, stw_status *error) {
    error = stw_status_ignore(error, coordinator->clean_stop_codes);
    if (error && coordinator->joined) return error;

    /* Stopping closes queues, so threads fail in these ways as a result of it. Any other error
     * counts even if it comes after the stop. */
    if (coordinator->stop)
        error =
            stw_status_ignore(error, STW_CODE_BIT(STW_CANCELLED) | STW_CODE_BIT(STW_OUT_OF_RANGE));
    coordinator->error = stw_status_first(coordinator->error, error);
    coordinator->stop = true;
    pthread_cond_broadcast(&coordinator->changed);
    return NULL;
}

stw_status *stw_coordinator_request_stop(stw_coordinator *coordinator, stw_status *error) {
    pthread_mutex_lock(&coordinator->mutex);
    error = stop_locked(coordinator, error);
    pthread_mutex_unlock(&coordinator->mutex);
    return error;
}

bool stw_coordinator_should_stop(stw_coordinator *coordinator) {
    return coordinator->stop;
}

bool stw_coordinator_wait_for_stop(stw_coordinator *coordinator, double timeout_secs) {
    double deadline = stw_now() + timeout_secs;
    pthread_mutex_lock(&coordinator->mutex);
    while (!coordinator->stop &&
           stw_wait_until(&coordinator->changed, &coordinator->mutex, deadline)) {}
    bool stop = coordinator->stop;
    pthread_mutex_unlock(&coordinator->mutex);
    return stop;
}

stw_status *stw_coordinator_error(stw_coordinator *coordinator) {
    pthread_mutex_lock(&coordinator->mutex);
    stw_status *error = stw_status_clone(coordinator->error);
    pthread_mutex_unlock(&coordinator->mutex);
    return error;
}

void stw_coordinator_clear_stop(stw_coordinator *coordinator) {
    pthread_mutex_lock(&coordinator->mutex);
    stw_status_free(coordinator->error);
    coordinator->error = NULL;
    coordinator->stop = false;
    coordinator->joined = false;
    pthread_mutex_unlock(&coordinator->mutex);
}

/* ---- Joining ---- */

/* Gives up on the threads that are still running, and returns an error that names them. */
static stw_status *abandon_threads(stw_coordinator *coordinator) {
    if (coordinator->threads.count == 0) return NULL;
    stw_names names = {0};
    stw_status *status = NULL;
    for (size_t i = 0; i < coordinator->threads.count; i++) {
        coordinator->threads.items[i]->abandoned = true;
        if (!status) status = stw_names_add(&names, coordinator->threads.items[i]->name);
    }
    coordinator->threads.count = 0;

    char *list = NULL;
    if (!status) status = stw_names_join(&names, &list);
    if (!status)
        status = stw_status_format(STW_FAILED_PRECONDITION,
                                   "Coordinator stopped with threads still running: %s", list);
    free(list);
    stw_names_free(&names);
    return status;
}

stw_status *stw_coordinator_join(stw_coordinator *coordinator, double grace_secs,
                                 bool ignore_live_threads) {
    pthread_mutex_lock(&coordinator->mutex);
    while (coordinator->threads.count > 0 && !coordinator->stop)
        pthread_cond_wait(&coordinator->changed, &coordinator->mutex);
    double deadline = stw_now() + grace_secs;
    while (coordinator->threads.count > 0 &&
           stw_wait_until(&coordinator->changed, &coordinator->mutex, deadline)) {}

    coordinator->joined = true;
    stw_status *stragglers = abandon_threads(coordinator);
    stw_status *error = stw_status_clone(coordinator->error);
    pthread_mutex_unlock(&coordinator->mutex);

    if (!error && !ignore_live_threads) return stragglers;
    stw_status_warn(stragglers);
    return error;
}

size_t stw_coordinator_thread_count(stw_coordinator *coordinator) {
    pthread_mutex_lock(&coordinator->mutex);
    size_t count = coordinator->threads.count;
    pthread_mutex_unlock(&coordinator->mutex);
    return count;
}

/* ---- Threads ---- */

static stw_status *add_thread(stw_coordinator *coordinator, stw_thread *thread) {
    STW_TRY(STW_RESERVE(&coordinator->threads, 1));
    coordinator->threads.items[coordinator->threads.count++] = thread;
    coordinator->references++;
    thread->coordinator = coordinator;
    if (coordinator->session) thread->session = stw_session_retain(coordinator->session);
    return NULL;
}

stw_status *stw_coordinator_register(stw_coordinator *coordinator, const char *name,
                                     stw_thread **out) {
    *out = NULL;
    stw_thread *thread = calloc(1, sizeof *thread);
    if (!thread) return stw_out_of_memory();
    stw_status *status = stw_copy_text(name ? name : "unnamed", &thread->name);
    pthread_mutex_lock(&coordinator->mutex);
    if (!status) status = add_thread(coordinator, thread);
    pthread_mutex_unlock(&coordinator->mutex);
    if (status) {
        free(thread->name);
        free(thread);
        return status;
    }
    *out = thread;
    return NULL;
}

void stw_thread_leave(stw_thread *thread, stw_status *error) {
    stw_coordinator *coordinator = thread->coordinator;
    stw_session_release(thread->session); /* first, so that a joined thread holds nothing */

    pthread_mutex_lock(&coordinator->mutex);
    if (error && !thread->abandoned) error = stop_locked(coordinator, error);
    for (size_t i = 0; i < coordinator->threads.count; i++)
        if (coordinator->threads.items[i] == thread)
            coordinator->threads.items[i] =
                coordinator->threads.items[--coordinator->threads.count];
    pthread_cond_broadcast(&coordinator->changed);
    pthread_mutex_unlock(&coordinator->mutex);

    error = stw_status_ignore(error, STW_CODE_BIT(STW_CANCELLED));
    if (error)
        stw_status_warn(stw_status_annotate(error, "'%s' failed after the join", thread->name));
    free(thread->name);
    free(thread);
    stw_coordinator_release(coordinator);
}

static void *thread_main(void *argument) {
    stw_thread *thread = argument;
    stw_status *error = thread->fn(thread->user, thread->coordinator);
    if (thread->release) thread->release(thread->user);
    stw_thread_leave(thread, error);
    return NULL;
}

stw_status *stw_coordinator_start_owning(stw_coordinator *coordinator, const char *name,
                                         stw_thread_fn *fn, void *user,
                                         void (*release)(void *user)) {
    stw_thread *thread;
    stw_status *status = stw_coordinator_register(coordinator, name, &thread);
    if (!status) {
        thread->fn = fn;
        thread->user = user;
        thread->release = release;
        status = stw_thread_spawn(thread_main, thread, NULL);
        if (status) stw_thread_leave(thread, NULL);
    }
    if (status && release) release(user);
    return status;
}

stw_status *stw_coordinator_start(stw_coordinator *coordinator, const char *name, stw_thread_fn *fn,
                                  void *user) {
    if (!fn) return stw_status_format(STW_INVALID_ARGUMENT, "a thread needs a function");
    return stw_coordinator_start_owning(coordinator, name, fn, user, NULL);
}
