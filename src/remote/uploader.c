#include "remote/uploader.h"

#include <math.h>
#include <stdlib.h>

#include <steward/safety.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "remote/upload.h"

static const double events_every_secs = 30;
static const double first_pause_secs = 0.25, longest_pause_secs = 30;
static const double longest_awaited_pause_secs = 2;

struct stw_uploader {
    stw_upload upload; /* the thread's own */
    pthread_t thread;
    bool has_thread;
    /* Atomic, so that a training step can read them without waiting for the mutex. */
    _Atomic double upload_secs;
    atomic_bool has_failed;

    pthread_mutex_t *mutex; /* that of the contents, which guards all below */
    pthread_cond_t changed;
    stw_version *latest;
    /* Or NULL; uploaded first, so that its commit need not wait for `latest`. */
    stw_version *earlier;
    stw_version *in_flight;
    bool is_latest_stored;
    bool has_sent_checkpoint, leaves_unsent;
    uint64_t flushes_asked, flushes_done;
    double events_due_at;
    double retry_secs;
    bool is_closing;
    stw_status *failure; /* final: no upload follows it */

    /* While uploads fail. */
    stw_status *cause;
    double failing_since, failed_at, pause_secs;
};

stw_mirror *stw_uploader_mirror(const stw_uploader *self) {
    return self->upload.mirror;
}

static const char *url_of(const stw_uploader *self) {
    return self->upload.mirror->url.text.text;
}

/* ---- Outages. These need the mutex. ---- */

/* Takes `failure`. */
static void fail(stw_uploader *self, stw_status *failure) {
    self->failure = stw_status_first(self->failure, failure);
    self->has_failed = true;
}

/* The cache is kept for rescue if it has a checkpoint that is not uploaded. That is of no use in a
 * group, where no single cache has the whole checkpoint. */
static void give_up(stw_uploader *self) {
    stw_mirror *mirror = self->upload.mirror;
    mirror->store->is_cancelled = true;
    self->leaves_unsent =
        stw_version_has_new_checkpoint(self->latest) && !mirror->contents.group_saves;
    stw_line rescue = {""};
    if (self->leaves_unsent)
        stw_line_append(&rescue, ". The newest checkpoint stays in '%s'",
                        mirror->cache.unsent.text);
    fail(self, stw_status_format(
                   STW_DEADLINE_EXCEEDED,
                   "gave up after %.0f s in which no upload worked: %s. The next launch "
                   "resumes from the store%s",
                   stw_now() - self->failing_since, stw_status_message(self->cause), rescue.text));
}

/* Takes `cause`, and returns a warning or NULL. */
static stw_status *note_failure(stw_uploader *self, stw_status *cause) {
    if (self->upload.has_lost_run || self->failure) {
        fail(self, cause);
        return NULL;
    }
    if (!self->cause) self->failing_since = stw_now();
    self->pause_secs =
        self->cause ? fmin(2 * self->pause_secs, longest_pause_secs) : first_pause_secs;
    self->failed_at = stw_now();
    self->cause = stw_status_first(cause, self->cause);
    if (self->is_latest_stored)
        return stw_status_format(STW_UNKNOWN, "cannot upload events: %s",
                                 stw_status_message(cause));
    double left = self->failing_since + self->retry_secs - stw_now();
    if (left > 0 && !self->is_closing)
        return stw_status_format(STW_UNKNOWN, "%s; trying again for up to %.0f s",
                                 stw_status_message(cause), ceil(left));
    give_up(self);
    return NULL;
}

/* ---- The thread ---- */

static double next_due(const stw_uploader *self) {
    bool is_awaited = self->flushes_done < self->flushes_asked;
    if (self->is_latest_stored) return is_awaited ? 0 : self->events_due_at;
    if (!self->cause || self->is_closing) return 0;
    return self->failed_at +
           fmin(self->pause_secs, is_awaited ? longest_awaited_pause_secs : STW_FOREVER);
}

/* Releases the mutex while it calls the store and the log, whose handler may wait for the
 * program. */
static stw_status *send(stw_uploader *self, const stw_version *version) {
    bool was_failing = self->cause != NULL;
    double since = self->failing_since;
    pthread_mutex_unlock(self->mutex);
    stw_status *status =
        version ? stw_upload_version(&self->upload, version) : stw_upload_events(&self->upload);
    if (!status && was_failing && version)
        stw_log(STW_LOG_INFO, "uploads to '%s' work again, after %.0f s", url_of(self),
                stw_now() - since);
    pthread_mutex_lock(self->mutex);
    return status;
}

static void drop_earlier(stw_uploader *self) {
    stw_version_release(self->earlier);
    self->earlier = NULL;
}

static void upload_once(stw_uploader *self) {
    stw_version *next = self->earlier ? self->earlier : self->latest;
    stw_version *version = self->in_flight = self->is_latest_stored ? NULL : next;
    if (version) version->users++;
    bool has_new_checkpoint = version && stw_version_has_new_checkpoint(version);
    uint64_t flushes = self->flushes_asked;
    double began_at = stw_now();

    stw_status *status = send(self, version), *warning = NULL;
    if (!status && version) self->upload_secs = stw_now() - began_at;
    if (!status && version == self->latest) self->is_latest_stored = true;
    if (!status && version == self->earlier) drop_earlier(self);
    if (!status && has_new_checkpoint) self->has_sent_checkpoint = true;
    if (status) warning = note_failure(self, status);
    if (!status || self->is_latest_stored) stw_status_free(self->cause), self->cause = NULL;
    if (!status || !version) self->flushes_done = flushes;
    self->events_due_at = stw_now() + events_every_secs;
    self->in_flight = NULL;
    stw_version_release(version);
    stw_contents_sweep(&self->upload.mirror->contents);

    pthread_mutex_unlock(self->mutex);
    stw_status_warn(warning);
    pthread_mutex_lock(self->mutex);
    pthread_cond_broadcast(&self->changed);
}

static void *upload_thread(void *argument) {
    stw_uploader *self = argument;
    pthread_mutex_lock(self->mutex);
    while (!self->failure && !(self->is_closing && self->is_latest_stored &&
                               self->flushes_done == self->flushes_asked))
        if (!stw_wait_until(&self->changed, self->mutex, next_due(self))) upload_once(self);
    pthread_mutex_unlock(self->mutex);
    return NULL;
}

/* ---- The run's side ---- */

/* Takes `version`. */
static void replace_latest(stw_uploader *self, stw_version *version) {
    if (self->earlier && !stw_version_should_precede(self->earlier, version)) drop_earlier(self);
    bool waits = self->latest && !self->is_latest_stored && self->latest != self->in_flight;
    if (waits && !self->earlier && stw_version_should_precede(self->latest, version))
        self->earlier = self->latest;
    else
        stw_version_release(self->latest);
    self->latest = version;
    self->is_latest_stored = false;
    pthread_cond_broadcast(&self->changed);
}

static stw_status *submit(stw_uploader *self) {
    stw_contents *contents = &self->upload.mirror->contents;
    stw_version *version;
    STW_TRY(stw_version_take(contents, &version));
    if (self->latest && stw_version_equal(version, self->latest))
        stw_version_release(version);
    else
        replace_latest(self, version);
    stw_contents_sweep(contents);
    return stw_version_evict(self->latest, contents);
}

stw_status *stw_uploader_submit(stw_uploader *self) {
    pthread_mutex_lock(self->mutex);
    stw_status *status = submit(self);
    pthread_mutex_unlock(self->mutex);
    return status;
}

stw_status *stw_uploader_list_waiting(stw_uploader *self, stw_names *out) {
    stw_status *status = NULL;
    pthread_mutex_lock(self->mutex);
    for (size_t i = 0; !status && i < self->latest->listed.count; i++) {
        const char *name = self->latest->listed.items[i];
        const stw_version_file *file = stw_version_find(self->latest, name);
        bool is_in_flight = self->in_flight && stw_version_find(self->in_flight, name);
        if (file && !file->content->is_committed && !is_in_flight)
            status = stw_names_add(out, name);
    }
    pthread_mutex_unlock(self->mutex);
    return status;
}

stw_status *stw_uploader_check(stw_uploader *self) {
    pthread_mutex_lock(self->mutex);
    stw_status *failure = stw_status_clone(self->failure);
    pthread_mutex_unlock(self->mutex);
    return failure;
}

void stw_uploader_set_retry_secs(stw_uploader *self, double seconds) {
    pthread_mutex_lock(self->mutex);
    self->retry_secs = seconds;
    pthread_mutex_unlock(self->mutex);
}

bool stw_uploader_has_failed(const stw_uploader *self) {
    return self->has_failed;
}

double stw_uploader_secs(const stw_uploader *self) {
    return self->upload_secs;
}

/* An upload that is only slow may yet end in time, so only one that has failed is cut short. */
stw_status *stw_uploader_flush(stw_uploader *self, stw_secs_left_fn *secs_left, void *user) {
    const double poll_secs = 0.1, usual_secs = 60;
    pthread_mutex_lock(self->mutex);
    uint64_t flush = ++self->flushes_asked;
    pthread_cond_broadcast(&self->changed);
    for (double give_up_at = STW_FOREVER;
         !self->failure && (!self->is_latest_stored || self->flushes_done < flush);) {
        if (secs_left) give_up_at = fmin(give_up_at, stw_now() + secs_left(user));
        if (!secs_left) give_up_at = self->failing_since + usual_secs;
        if (self->cause && stw_now() >= give_up_at)
            give_up(self);
        else
            stw_wait_until(&self->changed, self->mutex, stw_now() + poll_secs);
    }
    stw_status *failure = self->is_latest_stored ? NULL : stw_status_clone(self->failure);
    pthread_mutex_unlock(self->mutex);
    return failure;
}

/* ---- Life ---- */

static stw_status *start(stw_uploader *self, const char *url) {
    const stw_mirror_options options = {STW_LATEST_EVENTS, .is_uploaded = true};
    STW_TRY(stw_mirror_open(url, options, &self->upload.mirror));
    self->mutex = &self->upload.mirror->contents.mutex;
    STW_TRY(stw_status_annotate(stw_upload_begin(&self->upload), "cannot open '%s'", url_of(self)));
    const stw_cache *cache = &self->upload.mirror->cache;
    if (stw_cache_has_unsent(cache))
        stw_log(
            STW_LOG_WARNING,
            "'%s' has a checkpoint that an earlier launch could not upload. This launch goes by "
            "the store, and deletes that folder as it ends if it has uploaded a checkpoint",
            cache->unsent.text);
    STW_TRY(stw_uploader_submit(self));
    STW_TRY(stw_thread_spawn(upload_thread, self, &self->thread));
    self->has_thread = true;
    return NULL;
}

stw_status *stw_uploader_open(const char *url, stw_uploader **out) {
    stw_uploader *self = malloc(sizeof *self);
    if (!(*out = self)) return stw_out_of_memory();
    const stw_safety usual = STW_SAFETY_INIT;
    *self =
        (stw_uploader){.changed = PTHREAD_COND_INITIALIZER, .retry_secs = usual.save_retry_secs};
    stw_status *status = start(self, url);
    if (status) stw_uploader_close(self), *out = NULL;
    return status;
}

static void stop(stw_uploader *self) {
    pthread_mutex_lock(self->mutex);
    bool had_failed = self->failure != NULL;
    self->is_closing = true;
    self->flushes_asked++;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(self->mutex);
    pthread_join(self->thread, NULL);

    /* Only `inspect` reads it. */
    if (!self->failure) stw_status_free(stw_upload_end(&self->upload));
    if (!had_failed && !self->is_latest_stored) stw_status_warn(stw_status_clone(self->failure));
    const stw_cache *cache = &self->upload.mirror->cache;
    if (self->leaves_unsent)
        stw_status_warn(stw_cache_leave_unsent(cache));
    else if (self->has_sent_checkpoint)
        stw_status_warn(stw_fs_remove_tree(cache->unsent.text));
}

void stw_uploader_close(stw_uploader *self) {
    if (!self) return;
    if (self->has_thread) stop(self);
    stw_version_release(self->earlier);
    stw_version_release(self->latest);
    stw_events_free(&self->upload.events);
    stw_mirror_close(self->upload.mirror);
    stw_status_free(self->failure);
    stw_status_free(self->cause);
    free(self);
}
