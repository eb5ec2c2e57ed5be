#include "checkpoint/parts.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/thread.h"
#include "checkpoint/recovery.h"
#include "format/bundle.h"
#include "remote/shards.h"

#define NOT_SHARED "all ranks need the same run directory, on a file system that they share"

/* How long a save waits to see the parts that the other ranks say they have written. */
static const double visibility_secs = 60;

/* ---- The start ---- */

/* Listing a directory makes a network file system ask its server, so a short wait is enough. */
static stw_status *find_marker(const char *directory, const char *marker) {
    const double patience_secs = 5;
    for (double deadline = stw_now() + patience_secs; stw_now() < deadline; stw_sleep(0.1)) {
        stw_names names = {0};
        stw_status *status = stw_fs_list(directory, &names);
        bool is_there = stw_names_contain(&names, marker);
        stw_names_free(&names);
        STW_TRY(stw_status_ignore(status, STW_CODE_BIT(STW_NOT_FOUND)));
        if (is_there) return NULL;
    }
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "'%s' is not the directory that rank 0 has opened: " NOT_SHARED,
                             directory);
}

stw_status *stw_parts_init(stw_parts *self, stw_peers *peers, const char *run_directory,
                           const char *marker) {
    char name[STW_GROUP_MESSAGE_SIZE] = "";
    bool exists = false; /* a read-only disk has no marker */
    if (marker) stw_status_free(stw_fs_exists(marker, &exists));
    if (exists) (void)snprintf(name, sizeof name, "%s", stw_path_base(marker));
    STW_TRY(stw_peers_broadcast(peers, name));
    self->peers = peers;
    if (!*name) return NULL;
    STW_TRY(find_marker(run_directory, name));
    return stw_path_format(&self->stem, "%s/%s/../" STW_STAGING "%s-parts", run_directory, name,
                           strrchr(name, '-'));
}

stw_status *stw_parts_init_remote(stw_parts *self, stw_peers *peers, stw_mirror *mirror) {
    char text[STW_GROUP_MESSAGE_SIZE] = "";
    memcpy(text, mirror->launch.text, sizeof mirror->launch);
    STW_TRY(stw_peers_broadcast(peers, text));
    memcpy(self->launch.text, text, sizeof self->launch);
    self->peers = peers;
    self->mirror = mirror;
    if (peers->group.rank > 0) STW_TRY(stw_shards_check_launch(mirror, self->launch));
    return stw_path_format(&self->stem, "%s/" STW_STAGING "-parts", mirror->cache.run.text);
}

/* ---- One rank's part ---- */

static stw_group_save as_upload(const stw_parts *self) {
    int ranks = self->peers->group.size;
    bool has_frozen = self->save->capture->frozen.entries.count > 0;
    return (stw_group_save){self->mirror,     self->launch, self->count,       self->directory.text,
                            self->save->name, ranks,        ranks + has_frozen};
}

static stw_status *sync_and_report(const char *prefix, const stw_names *with_nan) {
    stw_path path;
    STW_TRY(stw_path_format(&path, "%s" STW_PART_DATA_SUFFIX, prefix));
    STW_TRY(stw_fs_sync(path.text));
    STW_TRY(stw_path_format(&path, "%s" STW_PART_DONE_SUFFIX, prefix));
    stw_buffer names = {0};
    stw_status *status = NULL;
    for (size_t i = 0; !status && i < with_nan->count; i++)
        status = stw_buffer_append(&names, with_nan->items[i], strlen(with_nan->items[i]) + 1);
    if (!status) status = stw_fs_replace_file(path.text, names.items, names.count);
    stw_buffer_free(&names);
    return status;
}

static stw_status *write_part(const stw_parts *self) {
    stw_path prefix;
    STW_TRY(stw_path_format(&prefix, "%s/%d", self->directory.text, self->peers->group.rank));
    STW_TRY(stw_status_ignore(stw_fs_make_directory(self->directory.text),
                              STW_CODE_BIT(STW_ALREADY_EXISTS)));
    /* The frozen entries of rank 0 are written and checked by the commit. */
    if (self->peers->group.rank > 0) STW_TRY(stw_frozen_check_host(&self->save->capture->frozen));
    stw_capture changing = *self->save->capture;
    changing.frozen = (stw_frozen){0};
    stw_names with_nan = {0};
    stw_status *status = stw_capture_write(&changing, prefix.text, NULL, &with_nan);
    if (!status) status = sync_and_report(prefix.text, &with_nan);
    stw_names_free(&with_nan);
    return status;
}

static void stage(stw_parts *self) {
    if (!self->result && !self->is_staged) self->result = write_part(self);
    self->is_staged = true;
}

static void *run_writer(void *argument) {
    stw_parts *self = argument;
    stage(self);
    const stw_group_save upload = as_upload(self);
    if (!self->result && self->mirror)
        self->result = stw_shards_send(&upload, self->peers->group.rank);
    self->has_failed = self->result != NULL;
    self->is_written = true;
    return NULL;
}

void stw_parts_write(stw_parts *self, const stw_save *save, bool allow_background) {
    self->save = save;
    self->is_staged = false;
    self->is_written = self->has_failed = self->have_all_ended = self->is_merged =
        self->has_writer = false;
    self->directory.text[0] = '\0';
    self->result =
        *self->stem.text
            ? stw_path_format(&self->directory, "%s-%u", self->stem.text, ++self->count)
            : stw_status_format(STW_PERMISSION_DENIED, "the run directory cannot be written");
    if (!save->capture->is_copy) stage(self);
    if (allow_background) {
        stw_status *failure = stw_thread_spawn_on_other_core(run_writer, self, &self->writer);
        self->has_writer = !failure;
        stw_status_free(failure);
    }
    if (!self->has_writer) run_writer(self);
}

void stw_parts_join(stw_parts *self) {
    if (self->has_writer) pthread_join(self->writer, NULL);
    self->failure = stw_peers_agree(self->peers, self->result);
    self->result = NULL;
    self->have_all_ended = true;
}

/* ---- Merging the parts, on rank 0 ---- */

static stw_status *count_done(const stw_parts *self, int *out) {
    const stw_group_save upload = as_upload(self);
    if (self->mirror) return stw_shards_count(&upload, out);
    stw_names names = {0};
    stw_status *status = stw_fs_list(self->directory.text, &names);
    *out = 0;
    for (size_t i = 0; i < names.count; i++) {
        const char *suffix = strrchr(names.items[i], '.');
        *out += suffix && strcmp(suffix, STW_PART_DONE_SUFFIX) == 0;
    }
    stw_names_free(&names);
    return stw_status_ignore(status, STW_CODE_BIT(STW_NOT_FOUND));
}

static stw_status *await_parts(const stw_parts *self) {
    double deadline = STW_FOREVER, pause_secs = 0.0005;
    for (int done = 0;;) {
        bool have_all_ended = self->have_all_ended;
        if (have_all_ended && self->failure) return stw_status_clone(self->failure);
        if (have_all_ended) deadline = fmin(deadline, stw_now() + visibility_secs);
        if (self->is_written) STW_TRY(count_done(self, &done));
        if (done == self->peers->group.size) return NULL;
        if (stw_now() >= deadline)
            return stw_status_format(STW_UNKNOWN, "rank 0 sees only %d of the shards: " NOT_SHARED,
                                     done);
        bool has_asked_store = self->mirror && self->is_written;
        stw_sleep(pause_secs = fmin(1.2 * pause_secs, has_asked_store ? 2 : 0.05));
    }
}

static stw_status *read_nan_names(const stw_parts *self, int rank, stw_names *out) {
    stw_path path;
    stw_buffer names = {0};
    STW_TRY(stw_path_format(&path, "%s/%d" STW_PART_DONE_SUFFIX, self->directory.text, rank));
    stw_status *status = stw_fs_read(path.text, STW_BUNDLE_NOTE_LIMIT, &names);
    for (size_t at = 0; !status && at < names.count; at += strlen((char *)names.items + at) + 1)
        status = stw_names_add(out, (char *)names.items + at);
    stw_buffer_free(&names);
    return status;
}

stw_status *stw_parts_merge(void *user, const char *prefix, const stw_bundle *shared,
                            stw_names *out_nan) {
    stw_parts *self = user;
    /* After a full disk the commit is retried, but the first merge has consumed the parts. */
    if (self->is_merged) return stw_status_format(STW_UNKNOWN, "the disk had too little room");
    STW_TRY(await_parts(self));
    self->is_merged = true;
    const stw_group_save upload = as_upload(self);
    if (self->mirror) STW_TRY(stw_shards_receive(&upload));
    for (int rank = 0; rank < self->peers->group.size; rank++)
        STW_TRY(read_nan_names(self, rank, out_nan));
    const stw_capture frozen = {.frozen = self->save->capture->frozen};
    bool has_frozen = frozen.frozen.entries.count > 0;
    stw_path part;
    STW_TRY(stw_path_format(&part, "%s/frozen", self->directory.text));
    if (has_frozen) STW_TRY(stw_capture_write(&frozen, part.text, shared, out_nan));
    return stw_bundle_merge(self->directory.text, self->peers->group.size,
                            has_frozen ? part.text : NULL, prefix);
}

/* Whatever cannot be removed here is removed by the next launch's recovery. */
void stw_parts_end(stw_parts *self) {
    if ((self->peers->group.rank == 0 || self->mirror) && *self->directory.text)
        stw_status_free(stw_fs_remove_tree(self->directory.text));
    stw_status_free(self->failure);
    self->failure = NULL;
}
