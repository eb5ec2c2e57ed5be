#include "cli/inspect_search.h"

#include <ctype.h>
#include <dirent.h>
#include <fnmatch.h>
#include <search.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <steward/event_reader.h>
#include <steward/log.h>

#include "base/lock.h"
#include "base/path.h"
#include "cli/memory.h"
#include "cli/path_kind.h"
#include "cli/run_record.h"
#include "format/checkpoint_name.h"

/* ---- Names ---- */

int stw_cli_compare_names(const char *a, const char *b) {
    const char *left = a, *right = b;
    while (*left || *right) {
        if (isdigit((unsigned char)*left) && isdigit((unsigned char)*right)) {
            char *left_end, *right_end;
            double x = strtod(left, &left_end), y = strtod(right, &right_end);
            if (x != y) return x < y ? -1 : 1;
            left = left_end, right = right_end;
        } else if (*left == *right) {
            left++, right++;
        } else {
            return (unsigned char)*left - (unsigned char)*right;
        }
    }
    return strcmp(a, b);
}

static int by_name(const void *a, const void *b) {
    return stw_cli_compare_names(*(const char *const *)a, *(const char *const *)b);
}

static void add_path(stw_found_runs *list, const char *path) {
    bool is_full = (list->count & (list->count - 1)) == 0; /* its capacity is a power of two */
    if (is_full) {
        const char **paths = STW_CLI_NEW(const char *, list->count ? 2 * list->count : 1);
        for (size_t i = 0; i < list->count; i++) paths[i] = list->paths[i];
        list->paths = paths;
    }
    list->paths[list->count++] = path;
}

/* ---- One folder ---- */

typedef struct {
    bool is_empty;
    bool has_run_state; /* a state file or a lock, which only a run has */
    bool has_run_files; /* events or checkpoints, which may also lie beside runs */
    bool has_set_aside; /* checkpoints that a rewind or a recovery moved away */
    stw_found_runs folders, links, evaluations;
} listing;

static void note_file(listing *self, const char *name) {
    self->has_run_state |= strcmp(name, STW_STATE_FILE) == 0 || strcmp(name, STW_LOCK_FILE) == 0;
    self->has_run_files |= stw_is_event_file(name) || fnmatch("*.index", name, 0) == 0;
}

static void note_folder(listing *self, const char *path, bool is_link) {
    const char *name = stw_path_base(path);
    if (*name == '.' || strcmp(name, "lost+found") == 0) return;
    if (fnmatch("abandoned-[0-9]*", name, 0) == 0 || fnmatch("damaged-[0-9]*", name, 0) == 0)
        self->has_set_aside = true;
    else if (strcmp(name, STW_EVAL_DIRECTORY) == 0 || strcmp(name, STW_EVALUATOR_DIRECTORY) == 0)
        add_path(&self->evaluations, path);
    else
        add_path(is_link ? &self->links : &self->folders, path);
}

static bool is_folder(DIR *parent, const struct dirent *entry) {
    struct stat about;
    if (entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN) return entry->d_type == DT_DIR;
    return fstatat(dirfd(parent), entry->d_name, &about, 0) == 0 && S_ISDIR(about.st_mode);
}

static bool list_folder(const char *path, listing *out) {
    *out = (listing){.is_empty = true};
    DIR *folder = opendir(path);
    if (!folder) return false;
    const char *slash = *stw_path_base(path) ? "/" : "";
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const char *name = entry->d_name;
        out->is_empty &= strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
        if (is_folder(folder, entry))
            note_folder(out, stw_cli_format("%s%s%s", path, slash, name), entry->d_type == DT_LNK);
        else
            note_file(out, name);
    }
    (void)closedir(folder);
    return true;
}

static bool is_model(const char *path) {
    stw_located place;
    stw_status *failure = stw_cli_locate(path, &place);
    bool result = !failure && place.kind != STW_PATH_RUN;
    stw_status_free(failure);
    return result;
}

/* TensorBoard's hparams plugin puts an event file without curves above the runs of a sweep. */
static bool has_curves(const char *path) {
    stw_curves *curves;
    stw_status_free(stw_curves_summarize(path, &curves));
    bool result = curves && stw_curves_count(curves) > 0;
    stw_curves_destroy(curves);
    return result;
}

/* ---- The search ---- */

typedef struct {
    stw_search_use use;
    void *seen; /* a tsearch() tree of "device:inode" */
    stw_found_runs runs;
    stw_found_runs empty; /* folders, which are taken for runs only beside real ones */
    const char *too_deep;
} search;

static int by_text(const void *a, const void *b) {
    return strcmp(a, b);
}

static void leave_key(void *key) {
    (void)key;
}

/* Marks a folder as seen, and returns whether it already was. */
static bool was_seen(search *self, const char *path) {
    struct stat about;
    if (stat(path, &about) != 0) return false;
    const char *key = stw_cli_format("%ju:%ju", (uintmax_t)about.st_dev, (uintmax_t)about.st_ino);
    return *(const char **)stw_cli_require(tsearch(key, &self->seen, by_text)) != key;
}

/* A link to a folder above would lead to runs that nobody asked for. */
static void mark_ancestors(search *self, const char *folder) {
    char *path = realpath(folder, NULL);
    for (char *slash; path && path[1] && (slash = strrchr(path, '/'));) {
        slash[slash == path] = '\0';
        was_seen(self, path);
    }
    free(path);
}

static void visit(search *self, const char *path, int depth);

// NOLINTNEXTLINE(misc-no-recursion): the depth is limited
static void visit_each(search *self, const stw_found_runs *folders, int depth) {
    for (size_t i = 0; i < folders->count; i++)
        if (depth > STW_CLI_SEARCH_DEPTH)
            self->too_deep = folders->paths[i];
        else
            visit(self, folders->paths[i], depth);
}

/* Returns whether it found runs. Symbolic links come after folders, so that a run is listed under
 * its own name and not as "latest". A folder `eval` holds its parent's evaluation, unless it lies
 * beside runs. */
// NOLINTNEXTLINE(misc-no-recursion): the depth is limited
static bool visit_below(search *self, const listing *inside, int depth) {
    size_t count = self->runs.count;
    visit_each(self, &inside->folders, depth + 1);
    visit_each(self, &inside->links, depth + 1);
    if (self->runs.count == count) return false;
    /* `verify` checks a folder with files of its own as a run, evaluations included. */
    if (self->use == STW_SEARCH_RUNS || !inside->has_run_files)
        visit_each(self, &inside->evaluations, depth + 1);
    return true;
}

static bool is_run_despite_runs_below(const search *self, const char *path, const listing *inside) {
    return self->use == STW_SEARCH_RUNS && inside->has_run_files && has_curves(path);
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is limited
static void visit(search *self, const char *path, int depth) {
    listing inside;
    if (was_seen(self, path)) return;
    if (!list_folder(path, &inside) || inside.has_run_state) {
        add_path(&self->runs, path);
        return;
    }
    if (is_model(path)) return;
    if (inside.is_empty) add_path(&self->empty, path);

    size_t run_count = self->runs.count, empty_count = self->empty.count;
    bool may_be_run = inside.has_run_files || inside.has_set_aside || inside.evaluations.count > 0;
    bool is_run = visit_below(self, &inside, depth) ? is_run_despite_runs_below(self, path, &inside)
                                                    : may_be_run;
    if (is_run) self->runs.count = run_count, self->empty.count = empty_count;
    if (is_run || (self->use == STW_SEARCH_ALL_FILES && inside.has_run_files))
        add_path(&self->runs, path);
}

stw_found_runs stw_cli_find_runs(const char *folder, stw_search_use use) {
    search self = {.use = use};
    mark_ancestors(&self, folder);
    visit(&self, folder, 0);
    tdestroy(self.seen, leave_key);
    if (self.runs.count > 0 && self.runs.paths[0] == folder) return (stw_found_runs){0};

    if (self.too_deep)
        stw_log(STW_LOG_WARNING,
                "not looking for runs more than %d folders down, as in '%s': name such a folder",
                STW_CLI_SEARCH_DEPTH, self.too_deep);
    if (self.runs.count == 0) return self.runs;
    for (size_t i = 0; i < self.empty.count; i++) add_path(&self.runs, self.empty.paths[i]);
    qsort((void *)self.runs.paths, self.runs.count, sizeof *self.runs.paths, by_name);
    return self.runs;
}

stw_status *stw_cli_refuse_folder_url(const char *url, const char *copy, stw_search_use use) {
    if (!stw_path_is_url(url)) return NULL;
    stw_found_runs found = stw_cli_find_runs(copy, use);
    if (found.count == 0) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "'%s' is a folder of runs, and object storage is not searched: give "
                             "the URL of each run, such as '%s'",
                             url, found.paths[found.count - 1]);
}
