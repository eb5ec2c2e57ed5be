/* `steward inspect` of several runs. Reads them one at a time, and keeps a summary of each but no
 * open file. */
#include <stdlib.h>
#include <string.h>

#include "cli/inspect.h"
#include "cli/memory.h"
#include "cli/path_kind.h"

/* ---- Which runs ---- */

static stw_compared_run *add_run(stw_comparison *self, const char *name, const char *path) {
    self->runs = stw_cli_require(reallocarray(self->runs, self->count + 1, sizeof *self->runs));
    json_t *summary = json_pack("{so so ss sn}", "name", stw_document_text(name), "path",
                                stw_document_text(path), "state", "unreadable", "error");
    self->runs[self->count] = (stw_compared_run){name, path, .summary = summary};
    return &self->runs[self->count++];
}

static bool has_error(const stw_compared_run *run) {
    return json_is_string(json_object_get(run->summary, "error"));
}

/* Records and frees `failure`, which may be NULL. Only a run's first error is kept. */
static void note_error(stw_compared_run *run, stw_status *failure) {
    if (failure && !has_error(run))
        stw_document_set(run->summary, "error", stw_document_text(stw_status_message(failure)));
    stw_status_free(failure);
}

void stw_cli_add_folder(stw_comparison *self, const char *folder, stw_found_runs found) {
    self->folder = folder;
    for (size_t i = 0; i < found.count; i++) {
        const char *name = found.paths[i] + strlen(folder);
        add_run(self, name + (*name == '/'), found.paths[i]);
    }
}

static stw_status *add_single_run(stw_comparison *self, const char *name, const char *path) {
    stw_located place = {.kind = STW_PATH_RUN};
    stw_status *failure = stw_cli_locate(path, &place);
    if (stw_status_code(failure) == STW_NOT_FOUND) return failure;
    if (!failure && place.kind != STW_PATH_RUN)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "'%s' is not a run directory, and only runs can be compared: "
                                 "inspect it alone",
                                 name);
    note_error(add_run(self, name, path), failure);
    return NULL;
}

stw_status *stw_cli_add_path(stw_comparison *self, const char *path) {
    const char *name = path;
    stw_status *failure = stw_cli_open_url(&path, STW_USE_WITH_EVENTS);
    if (stw_status_code(failure) == STW_NOT_FOUND) return failure;
    if (failure) {
        note_error(add_run(self, name, name), failure);
        return NULL;
    }
    STW_TRY(stw_cli_refuse_folder_url(name, path, STW_SEARCH_RUNS));
    stw_found_runs found = stw_cli_find_runs(path, STW_SEARCH_RUNS);
    for (size_t i = 0; i < found.count; i++) add_run(self, found.paths[i], found.paths[i]);
    return found.count > 0 ? NULL : add_single_run(self, name, path);
}

void stw_cli_free_comparison(stw_comparison *self) {
    for (size_t i = 0; i < self->count; i++) {
        json_decref(self->runs[i].summary);
        stw_curves_destroy(self->runs[i].shown.curves);
    }
    free(self->runs);
    json_decref(self->differing);
}

/* ---- One run ---- */

static void copy_fields(json_t *to, const json_t *from, const char *const *keys) {
    for (; *keys; keys++)
        if (json_object_get(from, *keys))
            stw_document_set(to, *keys, json_incref(json_object_get(from, *keys)));
}

static void add_damage(json_t *summary, const json_t *holder, const char *key) {
    json_t *message = json_object_get(holder, key);
    if (json_is_string(message))
        stw_document_add(json_object_get(summary, "damage"), json_incref(message));
}

static void summarize_checkpoints(json_t *summary, const json_t *details) {
    const json_t *checkpoints = json_object_get(details, "checkpoints");
    for (size_t i = 0; i < json_array_size(checkpoints); i++) {
        const json_t *checkpoint = json_array_get(checkpoints, i);
        add_damage(summary, checkpoint, "damage");
        if (json_equal(json_object_get(checkpoint, "name"), json_object_get(details, "best")))
            copy_fields(stw_document_set(summary, "best", json_object()), checkpoint,
                        STW_KEYS("name", "step", "metric", "value"));
    }
}

/* A run's curves may be readable when its checkpoints are not, and the other way round. */
static void read_run(stw_compared_run *run, const char *tag) {
    json_t *details = json_pack("{sn sn sn s[] s[]}", "reason", "step", "best", "curves", "damage");
    if (!has_error(run)) {
        run->shown.tag = tag;
        note_error(run, stw_cli_describe_run(run->path, details));
        note_error(run, stw_cli_describe_run_curves(run->path, &run->shown, details));
    }
    copy_fields(run->summary, details,
                STW_KEYS("state", "reason", "step", "last_step", "rows", "batch_size", "seed",
                         "latest", "best", "curves", "damage"));
    summarize_checkpoints(run->summary, details);
    add_damage(run->summary, details, "state_file_error");
    add_damage(run->summary, details, "event_damage");
    json_decref(details);
}

/* ---- All runs ---- */

static int by_name(const void *a, const void *b) {
    return stw_cli_compare_names(((const stw_compared_run *)a)->name,
                                 ((const stw_compared_run *)b)->name);
}

/* For runs without a loss: the first curve of the first run that has any. */
static void show_first_curve(stw_comparison *self) {
    for (size_t i = 0; i < self->count; i++) {
        stw_compared_run *run = &self->runs[i];
        if (json_array_size(json_object_get(run->summary, "curves")) == 0) continue;
        json_t *unused = json_object();
        run->shown.tag = self->tag;
        note_error(run, stw_cli_describe_run_curves(run->path, &run->shown, unused));
        json_decref(unused);
        self->tag = run->shown.tag;
    }
}

/* A run without a checkpoint has not recorded its settings, and so differs in none. */
static bool differs(const stw_comparison *self, const char *key) {
    const json_t *first = NULL;
    for (size_t i = 0; i < self->count; i++) {
        const json_t *summary = self->runs[i].summary, *value = json_object_get(summary, key);
        if (!value || !json_is_string(json_object_get(summary, "latest"))) continue;
        if (first && !json_equal(first, value)) return true;
        first = value;
    }
    return false;
}

static void read_runs(stw_comparison *self, const char *curve) {
    qsort(self->runs, self->count, sizeof *self->runs, by_name);
    for (size_t i = 0; i < self->count; i++) {
        read_run(&self->runs[i], curve ? curve : "loss");
        if (self->runs[i].shown.curves) self->tag = self->runs[i].shown.tag;
    }
    if (!self->tag && !curve) show_first_curve(self);
    self->differing = json_array();
    for (const char *const *key = STW_KEYS("last_step", "rows", "batch_size", "seed"); *key; key++)
        if (differs(self, *key)) stw_document_add(self->differing, json_string(*key));
}

static stw_status *dump(const stw_comparison *self, bool with_points) {
    json_t *head =
        json_pack("{ss so so sO}", "kind", "runs", "path", stw_document_text(self->folder), "tag",
                  stw_document_text(self->tag), "differing", self->differing);
    (void)putchar('{');
    stw_document_dump(head, JSON_EMBED);
    json_decref(head);
    (void)fputs(", \"runs\": [", stdout);
    for (size_t i = 0; i < self->count; i++) {
        if (i > 0) (void)fputs(", ", stdout);
        const stw_compared_run *run = &self->runs[i];
        STW_TRY(stw_cli_dump_with_curve(run->summary,
                                        with_points ? &run->shown : &(stw_shown_curve){0}));
    }
    (void)puts("]}");
    return NULL;
}

static stw_status *check_any_is_readable(const stw_comparison *self) {
    for (size_t i = 0; i < self->count; i++)
        if (!has_error(&self->runs[i])) return NULL;
    return stw_status_format(STW_UNKNOWN, "none of the runs can be read: %s",
                             json_string_value(json_object_get(self->runs[0].summary, "error")));
}

stw_status *stw_cli_compare(stw_comparison *self, const char *curve, bool as_json) {
    read_runs(self, curve);
    STW_TRY(check_any_is_readable(self));
    if (curve && !self->tag)
        return stw_status_format(
            STW_NOT_FOUND, "none of the runs has a curve '%s'; inspect one to list its curves",
            curve);
    if (as_json) return dump(self, curve != NULL);
    stw_cli_print_comparison(self);
    return NULL;
}
