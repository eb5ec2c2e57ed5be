#include "remote/events.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include <steward/event_reader.h>

#include "format/checkpoint_name.h"

enum {
    SEGMENT_SIZE = 256 << 10, /* a segment ends with the record that reaches this */
    LATEST_FILES = 16,        /* of each folder */
    LATEST_SEGMENTS = 16,     /* of each of those files, besides its first */
    RECORD_HEADER = 12,
    RECORD_FOOTER = 4,
};

static bool is_events(const char *name) {
    return stw_is_event_file(name) && stw_checkpoint_name_length(name) == 0;
}

/* ---- Downloading ---- */

static bool is_same_file(const char *a, const char *b) {
    size_t length = stw_event_file_length(a);
    return length == stw_event_file_length(b) && memcmp(a, b, length) == 0;
}

static bool is_same_folder(const char *a, const char *b) {
    size_t length = (size_t)(stw_path_base(a) - a);
    return length == (size_t)(stw_path_base(b) - b) && memcmp(a, b, length) == 0;
}

/* Lists the segments at the top and one folder down. Deeper ones belong to other runs. */
static stw_status *list_segments(const stw_objects *objects, stw_names *out) {
    for (size_t i = 0; i < objects->count; i++) {
        const char *name = objects->items[i].name;
        if (stw_is_plain_path(name) && is_events(name) && strchr(name, '/') == strrchr(name, '/'))
            STW_TRY(stw_names_add(out, name));
    }
    return NULL;
}

/* Keeps only the latest files of each folder, and the latest segments of those. A folder's very
 * first segment stays too, for the run's initial loss. */
static void keep_latest(stw_names *segments) {
    char **names = segments->items;
    size_t kept = segments->count;
    for (size_t i = segments->count, files = 0, in_file = 0; i-- > 0;) {
        bool starts_folder = i == 0 || !is_same_folder(names[i - 1], names[i]);
        bool starts_file = i == 0 || !is_same_file(names[i - 1], names[i]);
        if (starts_folder || (files < LATEST_FILES && (starts_file || in_file < LATEST_SEGMENTS)))
            names[--kept] = names[i];
        else
            free(names[i]);
        in_file = starts_file ? 0 : in_file + 1;
        files = starts_folder ? 0 : files + starts_file;
    }
    segments->count -= kept;
    if (kept > 0) memmove(names, names + kept, segments->count * sizeof *names);
}

static stw_status *append_file(const char *from, const char *to) {
    stw_file *source, *joined = NULL;
    struct stat about;
    STW_TRY(stw_file_open(from, O_RDONLY, &source));
    stw_status *status = stw_file_stat(source, &about);
    if (!status) status = stw_file_open(to, O_WRONLY | O_CREAT | O_APPEND, &joined);
    if (!status) status = stw_file_append_range(joined, source, 0, (uint64_t)about.st_size);
    return stw_file_close(source, stw_file_close(joined, status));
}

static stw_status *join(const stw_cache *cache, const char *inbox, const char *segment) {
    stw_path from, name, to;
    STW_TRY(stw_path_format(&from, "%s/%s", inbox, segment));
    STW_TRY(stw_path_format(&name, "%.*s", (int)stw_event_file_length(segment), segment));
    STW_TRY(stw_cache_make_parents(cache->run.text, name.text, &to));
    STW_TRY(stw_status_ignore(append_file(from.text, to.text), STW_CODE_BIT(STW_NOT_FOUND)));
    return stw_fs_remove(from.text);
}

static stw_status *download(stw_store *store, stw_cache *cache, const stw_names *segments) {
    stw_path inbox;
    STW_TRY(stw_cache_new_path(cache, &inbox));
    stw_status *status = store->operations->get(store, segments, inbox.text);
    for (size_t i = 0; !status && i < segments->count; i++)
        status = join(cache, inbox.text, segments->items[i]);
    return stw_status_first(status, stw_fs_remove_tree(inbox.text));
}

stw_status *stw_events_download(stw_store *store, stw_cache *cache, const stw_objects *objects,
                                stw_events_wanted wanted) {
    if (wanted == STW_NO_EVENTS) return NULL;
    stw_names segments = {0};
    stw_status *status = list_segments(objects, &segments);
    if (wanted == STW_LATEST_EVENTS) keep_latest(&segments);
    if (!status && segments.count > 0) status = download(store, cache, &segments);
    stw_names_free(&segments);
    return status;
}

/* ---- Uploading ---- */

typedef struct {
    uint64_t start; /* of the last segment */
    uint64_t end;
} progress;

typedef struct stw_event_upload {
    char *name;
    bool is_downloaded;
    progress sent, staged;
} upload;

static stw_status *add_if_new(stw_event_uploads *self, const char *name, bool is_downloaded) {
    for (size_t i = 0; i < self->files.count; i++)
        if (strcmp(self->files.items[i].name, name) == 0) return NULL;
    STW_TRY(STW_RESERVE(&self->files, 1));
    upload *file = &self->files.items[self->files.count];
    file->is_downloaded = is_downloaded;
    STW_TRY(stw_copy_text(name, &file->name));
    self->files.count++;
    return NULL;
}

static stw_status *add_new_files(stw_event_uploads *self, const stw_cache *cache,
                                 bool are_downloaded) {
    stw_names names = {0};
    stw_status *status = stw_fs_list_tree(cache->run.text, &names);
    for (size_t i = 0; !status && i < names.count; i++)
        if (is_events(names.items[i])) status = add_if_new(self, names.items[i], are_downloaded);
    stw_names_free(&names);
    return status;
}

stw_status *stw_events_start(stw_event_uploads *self, const stw_cache *cache) {
    return add_new_files(self, cache, true);
}

/* Extends the segment by the complete records that follow, until it is full. */
static stw_status *extend(const stw_file *file, uint64_t size, progress *at) {
    while (at->end - at->start < SEGMENT_SIZE && at->end + RECORD_HEADER + RECORD_FOOTER <= size) {
        uint64_t length;
        STW_TRY(stw_file_read(file, at->end, &length, sizeof length));
        if (length > size - at->end - RECORD_HEADER - RECORD_FOOTER) break;
        at->end += RECORD_HEADER + length + RECORD_FOOTER;
    }
    return NULL;
}

static stw_status *write_segment(const upload *self, const stw_file *file, stw_launch launch,
                                 const char *outbox) {
    const progress *at = &self->staged;
    stw_path name, path;
    stw_file *segment;
    STW_TRY(stw_path_format(&name, "%s" STW_SEGMENT_SUFFIX, self->name, launch.text,
                            (uintmax_t)at->start));
    STW_TRY(stw_cache_make_parents(outbox, name.text, &path));
    STW_TRY(stw_file_create(path.text, &segment));
    return stw_file_close(segment,
                          stw_file_append_range(segment, file, at->start, at->end - at->start));
}

static stw_status *stage_segments(upload *self, const stw_file *file, stw_launch launch,
                                  const char *outbox) {
    struct stat about;
    STW_TRY(stw_file_stat(file, &about));
    for (progress *at = &self->staged;;) {
        if (at->end - at->start >= SEGMENT_SIZE) at->start = at->end;
        uint64_t before = at->end;
        STW_TRY(extend(file, (uint64_t)about.st_size, at));
        if (at->end == before) return NULL;
        STW_TRY(write_segment(self, file, launch, outbox));
    }
}

static stw_status *stage_file(upload *self, const stw_cache *cache, stw_launch launch,
                              const char *outbox) {
    stw_path path;
    stw_file *file;
    STW_TRY(stw_path_format(&path, "%s/%s", cache->run.text, self->name));
    STW_TRY(stw_file_open(path.text, O_RDONLY, &file));
    return stw_file_close(file, stage_segments(self, file, launch, outbox));
}

stw_status *stw_events_stage(stw_event_uploads *self, const stw_cache *cache, stw_launch launch,
                             const char *outbox, bool *out_has_any) {
    *out_has_any = false;
    STW_TRY(add_new_files(self, cache, false));
    for (size_t i = 0; i < self->files.count; i++) {
        upload *file = &self->files.items[i];
        if (file->is_downloaded) continue;
        file->staged = file->sent;
        STW_TRY(stw_status_ignore(stage_file(file, cache, launch, outbox),
                                  STW_CODE_BIT(STW_NOT_FOUND)));
        *out_has_any |= file->staged.end > file->sent.end;
    }
    return NULL;
}

void stw_events_mark_sent(stw_event_uploads *self) {
    for (size_t i = 0; i < self->files.count; i++)
        self->files.items[i].sent = self->files.items[i].staged;
}

void stw_events_free(stw_event_uploads *self) {
    for (size_t i = 0; i < self->files.count; i++) free(self->files.items[i].name);
    free(self->files.items);
}
