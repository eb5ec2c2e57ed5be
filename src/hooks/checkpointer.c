#include "hooks/checkpointer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/options.h"
#include "session/engine.h"
#include "session/session.h"

STW_DEFINE_INIT(stw_checkpoint_options, STW_CHECKPOINT_OPTIONS_INIT)
STW_DEFINE_INIT(stw_checkpoint_listener, STW_CHECKPOINT_LISTENER_INIT)

static stw_status *check_options(const stw_checkpoint_options *options) {
    STW_TRY(stw_status_annotate(stw_path_check_local(options->directory), "the run directory"));
    if (!stw_is_given(options->basename) || strchr(options->basename, '/'))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "a checkpoint's basename is a name with no directory in it");
    if (options->keep >= STW_DEFAULT && options->keep_best >= 1 &&
        (options->keep_every_hours >= 0 || options->keep_every_hours == STW_DEFAULT))
        return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT, "`keep` and `keep_every_hours` must be 0 or "
                                                   "more, and `keep_best` 1 or more");
}

stw_status *stw_checkpointer_init(stw_checkpointer *self, const stw_checkpoint_options *options) {
    *self = (stw_checkpointer){.options = STW_CHECKPOINT_OPTIONS_INIT};
    stw_checkpoint_options *own = &self->options;
    STW_TRY(STW_READ_OPTIONS(own, options));
    STW_TRY(check_options(own));
    STW_TRY(stw_path_absolute(own->directory, &self->directory));
    STW_TRY(stw_path_format(&self->unsuffixed, "%s/%s", own->directory, own->basename));
    if (stw_is_given(own->best_metric))
        STW_TRY(stw_copy_text(own->best_metric, &self->best_metric));

    STW_TRY(STW_RESERVE(&self->listeners, own->listener_count));
    for (; self->listeners.count < own->listener_count; self->listeners.count++)
        STW_TRY(STW_READ_OPTIONS(&self->listeners.items[self->listeners.count],
                                 own->listeners[self->listeners.count]));
    own->directory = self->directory.text;
    own->basename = stw_path_base(self->unsuffixed.text);
    own->best_metric = self->best_metric;
    own->listeners = NULL;
    return NULL;
}

void stw_checkpointer_free(stw_checkpointer *self) {
    free(self->best_metric);
    free(self->listeners.items);
}

stw_status *stw_checkpointer_attach(stw_checkpointer *self, stw_engine *engine, stw_claim claim) {
    if (self->locked)
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "a checkpoint hook serves one session at a time");
    self->engine = engine;
    self->claim = claim;
    return stw_engine_lock(engine, self->directory.text, claim, &self->locked);
}

static stw_status *finish_background(stw_checkpointer *self) {
    stw_status *status = stw_background_save_finish(self->background, &self->write_secs);
    self->background = NULL;
    stw_save_job_release(&self->job);
    return status;
}

stw_status *stw_checkpointer_detach(stw_checkpointer *self) {
    stw_status *status = self->background ? finish_background(self) : NULL;
    if (self->locked) stw_engine_unlock(self->engine, self->locked, self->claim);
    self->locked = NULL;
    return status;
}

/* TensorFlow's C API gives no graph as text that can be parsed, so this is not graph.pbtxt. */
stw_status *stw_checkpointer_write_graph(const stw_checkpointer *self) {
    const stw_engine *engine = self->engine;
    if (!self->options.save_graph || !engine->vtable.graph) return NULL;
    stw_path path;
    STW_TRY(stw_path_format(&path, "%s/graph.pb", self->directory.text));
    void *graph;
    size_t size;
    STW_TRY(engine->vtable.graph(engine->self, &graph, &size));
    stw_status *status = stw_fs_replace_file(path.text, graph, size);
    free(graph);
    return status;
}

bool stw_checkpointer_has_state_of(const stw_checkpointer *self, stw_session *session) {
    return stw_session_raw(session)->restored_from == self->locked;
}

static stw_status *announce(stw_checkpointer *self, stw_session *session, bool *out_stop) {
    if (self->writer && self->step >= 0)
        STW_TRY(stw_event_writer_session_log(self->writer, STW_SESSION_CHECKPOINT,
                                             self->unsuffixed.text, self->step));
    for (size_t i = 0; i < self->listeners.count; i++) {
        const stw_checkpoint_listener *listener = &self->listeners.items[i];
        bool stop = false;
        if (listener->after_save)
            STW_TRY(listener->after_save(listener->user, session, self->step, &stop));
        *out_stop |= stop;
    }
    return NULL;
}

stw_status *stw_checkpointer_collect(stw_checkpointer *self, stw_session *session, bool wait,
                                     bool *out_stop) {
    if (!self->background || !(wait || stw_background_save_is_done(self->background))) return NULL;
    STW_TRY(finish_background(self));
    return announce(self, session, out_stop);
}

static size_t snapshot_limit(const stw_checkpoint_options *options) {
    if (options->snapshot_limit >= 0) return (size_t)options->snapshot_limit;
    return (size_t)sysconf(_SC_PHYS_PAGES) / 4 * (size_t)sysconf(_SC_PAGESIZE);
}

stw_status *stw_checkpointer_warm_up(stw_checkpointer *self, stw_session *raw) {
    if (self->listeners.count > 0) return NULL;
    return stw_saver_expect_snapshot(self->saver, raw, snapshot_limit(&self->options));
}

static stw_status *prepare_job(stw_checkpointer *self, stw_session *session,
                               const stw_save_request *request) {
    const stw_checkpoint_options *options = &self->options;
    stw_save_options save_options = STW_SAVE_OPTIONS_INIT;
    save_options.write_meta_graph = options->save_graph;
    save_options.allow_nan = request->is_initial || !self->check_nan;
    STW_TRY(stw_save_job_prepare(&self->job, self->saver, session, options->basename, request->step,
                                 &save_options));
    self->job.events = self->events;
    self->job.save.metric_value = request->metric_value;

    stw_retention *retention = &self->job.save.retention;
    if (options->keep != STW_DEFAULT) retention->keep = options->keep;
    if (options->keep_every_hours >= 0)
        retention->keep_every_secs = options->keep_every_hours * 3600;
    retention->best_metric = options->best_metric;
    retention->higher_is_better = options->higher_is_better;
    retention->keep_best = options->keep_best;
    if (!request->may_go_on || self->listeners.count > 0) return NULL;
    return stw_save_job_try_snapshot(&self->job, snapshot_limit(options));
}

stw_status *stw_checkpointer_save(stw_checkpointer *self, stw_session *session,
                                  stw_save_request request, bool *out_stop) {
    STW_TRY(stw_checkpointer_collect(self, session, true, out_stop));
    for (size_t i = 0; i < self->listeners.count; i++) {
        const stw_checkpoint_listener *listener = &self->listeners.items[i];
        if (listener->before_save)
            STW_TRY(listener->before_save(listener->user, session, request.step));
    }
    self->step = request.step;
    if (self->saver->is_empty) return announce(self, session, out_stop);

    double start = stw_now();
    stw_status *status = prepare_job(self, session, &request);
    if (!status)
        status = self->job.snapshot ? stw_run_directory_start_save(self->locked, &self->job.save,
                                                                   &self->background)
                                    : stw_run_directory_save(self->locked, &self->job.save);
    self->stall_secs = stw_now() - start;
    if (self->background) return NULL;
    stw_save_job_release(&self->job);
    return status ? status : announce(self, session, out_stop);
}

double stw_checkpointer_interval(const stw_checkpointer *self, double longest_secs) {
    const double shortest_secs = 5;
    const double share_of_run_time = 0.01;
    const double share_of_disk_time = 0.1;
    const double bytes_per_sec = 4 << 20;
    double by_time =
        fmax(self->stall_secs / share_of_run_time, self->write_secs / share_of_disk_time);
    double by_bytes = (double)self->saver->size / bytes_per_sec;
    return fmin(fmax(shortest_secs, fmax(by_time, by_bytes)), longest_secs);
}
