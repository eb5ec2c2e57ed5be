/* TensorFlow waits forever for a task that hangs, both in a run and in the close that should cancel
 * the run. Its timeouts are no help, since they would also abort a slow step. So each call runs on
 * a thread of its own while the caller probes the tasks. If a task is lost, the caller abandons the
 * call, and the thread cleans up whenever TensorFlow returns. */
#include "tensorflow/cluster/remote_session.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/options.h"
#include "base/thread.h"
#include "session/session.h"
#include "tensorflow/cluster/contact.h"

typedef struct {
    const stw_cluster *cluster; /* not for the threads, which may outlive it */
    const stw_member **needed;  /* this process's task, and those that hold variables */
    uint64_t *incarnations;
    size_t count;
    stw_session *inner;
    atomic_size_t references;

    pthread_mutex_t mutex; /* guards the rest, and the calls' flags */
    pthread_cond_t changed;
    stw_status *task_lost;
    bool is_closed;
} remote_session;

/* A run or the close, on its own thread. A run has copies of its inputs, since it may outlive the
 * caller's. */
typedef struct {
    remote_session *session;
    pthread_t thread;
    bool is_close;
    stw_run run;
    stw_buffer options;
    stw_status *outcome;
    bool is_done;
    bool is_abandoned;
} async_call;

static void free_session(remote_session *self) {
    stw_status_free(stw_session_finish(self->inner, NULL));
    stw_status_free(self->task_lost);
    free(self->needed);
    free(self->incarnations);
    free(self);
}

static void release(void *session) {
    if (--((remote_session *)session)->references == 0) free_session(session);
}

/* ---- Asynchronous calls ---- */

static void free_async(async_call *job) {
    stw_call *call = &job->run.call;
    stw_call_drop_results(call);
    for (size_t i = 0; i < call->count; i++)
        stw_tensor_destroy((stw_tensor *)call->bindings[i].input);
    free(call->bindings);
    stw_buffer_free(&job->options);
    stw_status_free(job->outcome);
    release(job->session);
    free(job);
}

static void *run_async(void *argument) {
    async_call *job = argument;
    remote_session *self = job->session;
    job->outcome = job->is_close ? stw_session_close(self->inner)
                                 : stw_session_execute(self->inner, &job->run);
    pthread_mutex_lock(&self->mutex);
    job->is_done = true;
    bool is_abandoned = job->is_abandoned;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->mutex);
    if (is_abandoned) free_async(job);
    return NULL;
}

static stw_status *copy_call(const stw_call *call, async_call *job) {
    stw_call *copy = &job->run.call;
    if (!(copy->bindings = calloc(call->count + 1, sizeof *copy->bindings)))
        return stw_out_of_memory();
    for (; copy->count < call->count; copy->count++) {
        const stw_binding *binding = &call->bindings[copy->count];
        stw_tensor *input = NULL;
        if (binding->input) STW_TRY(stw_tensor_clone(binding->input, &input));
        copy->bindings[copy->count] = (stw_binding){binding->endpoint, binding->role, input, NULL};
    }
    if (!call->options) return NULL;
    job->run.options = *call->options;
    copy->options = &job->run.options;
    STW_TRY(stw_buffer_append(&job->options, call->options->serialized,
                              call->options->serialized_size));
    job->run.options.serialized = job->options.items;
    return NULL;
}

/* Starts `call` on a new thread, or the session's close if `call` is NULL. */
static stw_status *start_async(remote_session *self, const stw_call *call, async_call **out) {
    async_call *job = *out = calloc(1, sizeof *job);
    if (!job) return stw_out_of_memory();
    job->session = self;
    job->is_close = !call;
    self->references++;
    stw_status *status = call ? copy_call(call, job) : NULL;
    if (!status) status = stw_thread_spawn(run_async, job, &job->thread);
    if (status) free_async(job);
    return status;
}

/* Waits until the call is done, a task is lost, or the session is closed. Returns false on a
 * timeout. */
static bool await_async(async_call *job, double seconds) {
    remote_session *self = job->session;
    double deadline = stw_now() + seconds;
    bool has_time = true;
    pthread_mutex_lock(&self->mutex);
    while (has_time && !job->is_done && !self->task_lost && (job->is_close || !self->is_closed))
        has_time = stw_wait_until(&self->changed, &self->mutex, deadline);
    pthread_mutex_unlock(&self->mutex);
    return has_time;
}

/* Returns true if the call is done, and the caller must free it. Otherwise the call is abandoned,
 * and its thread frees it. */
static bool join_or_abandon(async_call *job) {
    remote_session *self = job->session;
    pthread_t thread = job->thread;
    pthread_mutex_lock(&self->mutex);
    bool is_done = job->is_done;
    job->is_abandoned = !is_done;
    pthread_mutex_unlock(&self->mutex);
    if (is_done)
        pthread_join(thread, NULL);
    else
        pthread_detach(thread);
    return is_done;
}

/* ---- Detecting a lost task ---- */

static stw_status *probe_tasks(const remote_session *self) {
    for (size_t i = 0; i < self->count; i++) {
        uint64_t incarnation;
        STW_TRY(stw_probe(self->cluster, self->needed[i], &incarnation));
        if (incarnation != self->incarnations[i])
            return stw_status_format(STW_UNAVAILABLE, "%s has restarted", self->needed[i]->title);
    }
    return NULL;
}

static void check_for_lost_task(remote_session *self) {
    stw_status *task_lost = probe_tasks(self);
    pthread_mutex_lock(&self->mutex);
    self->task_lost = stw_status_first(self->task_lost, task_lost);
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->mutex);
}

static stw_status *check_usable(remote_session *self) {
    pthread_mutex_lock(&self->mutex);
    stw_status *status = self->is_closed
                             ? stw_status_format(STW_CANCELLED, "the session has been closed")
                             : stw_status_clone(self->task_lost);
    pthread_mutex_unlock(&self->mutex);
    return status;
}

/* ---- The session ---- */

static stw_status *take_results(async_call *job, stw_call *call) {
    stw_call *done = &job->run.call;
    for (size_t i = 0; i < call->count; i++) {
        call->bindings[i].output = done->bindings[i].output;
        done->bindings[i].output = NULL;
    }
    call->metadata = done->metadata;
    call->metadata_size = done->metadata_size;
    done->metadata = NULL;
    stw_status *outcome = job->outcome;
    job->outcome = NULL;
    free_async(job);
    return outcome;
}

static stw_status *run(void *session, stw_call *call) {
    remote_session *self = session;
    STW_TRY(check_usable(self));
    async_call *job;
    STW_TRY(start_async(self, call, &job));
    while (!await_async(job, fmin(1, self->cluster->options.timeout_secs)))
        check_for_lost_task(self);
    if (!join_or_abandon(job)) return check_usable(self);

    stw_status *outcome = take_results(job, call);
    if (!outcome || stw_status_code(outcome) == STW_OUT_OF_RANGE) return outcome;
    /* A task that dies can fail a run with nearly any code. */
    check_for_lost_task(self);
    return stw_status_first(check_usable(self), outcome);
}

static stw_status *close_remote(void *session) {
    remote_session *self = session;
    pthread_mutex_lock(&self->mutex);
    bool was_closed = self->is_closed;
    self->is_closed = true;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->mutex);
    if (was_closed) return NULL;

    async_call *job;
    STW_TRY(start_async(self, NULL, &job));
    await_async(job, fmin(1, self->cluster->options.timeout_secs));
    if (join_or_abandon(job)) free_async(job); /* a close fails only if the server is gone */
    return NULL;
}

static stw_status *find_tasks(remote_session *self) {
    const stw_cluster *cluster = self->cluster;
    self->needed = calloc(cluster->holder_count + 1, sizeof(void *));
    self->incarnations = calloc(cluster->holder_count + 1, sizeof *self->incarnations);
    if (!self->needed || !self->incarnations) return stw_out_of_memory();
    self->needed[self->count++] = cluster->self;
    for (size_t i = 0; i < cluster->holder_count; i++)
        if (&cluster->holders[i] != cluster->self)
            self->needed[self->count++] = &cluster->holders[i];
    for (size_t i = 0; i < self->count; i++)
        STW_TRY(stw_probe(cluster, self->needed[i], &self->incarnations[i]));
    return NULL;
}

static stw_status *open_inner(remote_session *self, stw_tf_model *model,
                              stw_session_config config) {
    stw_buffer merged = {0};
    stw_status *status = stw_buffer_append(&merged, config.serialized, config.serialized_size);
    if (!status) status = stw_pack_filters(self->needed, self->count, &merged);
    config.target = self->cluster->self->target;
    config.intra_op_threads = config.inter_op_threads = 0; /* they are the server's to choose */
    config.serialized = merged.items;
    config.serialized_size = merged.count;
    if (!status) status = stw_tf_create_session(model, model->engine, &config, &self->inner);
    stw_buffer_free(&merged);
    return status;
}

stw_status *stw_tf_create_remote_session(stw_tf_model *model, const stw_session_config *config,
                                         stw_session **out) {
    static const stw_raw_session_vtable vtable = {
        .struct_size = sizeof vtable, .destroy = release, .run = run, .close = close_remote};
    *out = NULL;
    const char *target = model->cluster->self->target;
    if (stw_is_given(config->target))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "a model on a cluster runs on its own task, %s; give no target",
                                 target);
    remote_session *self = malloc(sizeof *self);
    if (!self) return stw_out_of_memory();
    *self = (remote_session){.cluster = model->cluster,
                             .references = 1,
                             .mutex = PTHREAD_MUTEX_INITIALIZER,
                             .changed = PTHREAD_COND_INITIALIZER};
    stw_status *status = find_tasks(self);
    if (!status) status = open_inner(self, model, *config);
    if (!status) return stw_raw_session_create(model->engine, target, &vtable, self, out);
    free_session(self);
    return status;
}
