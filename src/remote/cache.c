#include "remote/cache.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/check_mode.h"
#include "base/options.h"
#include "format/checkpoint_name.h"
#include "format/crc32c.h"

/* A cache is called "steward-HASH-RANK", or "steward-HASH-tRANDOM" if it is temporary. */
#define HEX_4 "[0-9a-f][0-9a-f][0-9a-f][0-9a-f]"
#define RUN_PATTERN "steward-" HEX_4 HEX_4 "-"
#define UNSENT "unsent"
#define REMEDY "set STEWARD_CACHE to a folder of your own on a local disk"
enum { RUN_LENGTH = sizeof "steward-01234567-" - 1, OTHER_RUNS_KEPT = 3 };

static stw_status *find_parent(stw_path *out) {
    const char *chosen = secure_getenv("STEWARD_CACHE"), *usual = secure_getenv("XDG_CACHE_HOME"),
               *home = secure_getenv("HOME");
    stw_path path;
    if (stw_is_given(chosen))
        STW_TRY(stw_path_format(&path, "%s", chosen));
    else if (stw_is_given(usual))
        STW_TRY(stw_path_format(&path, "%s/steward", usual));
    else if (stw_is_given(home))
        STW_TRY(stw_path_format(&path, "%s/.cache/steward", home));
    else
        return stw_status_format(STW_FAILED_PRECONDITION, "HOME is not set");
    STW_TRY(stw_output_path(path.text, out));
    return stw_fs_make_directories(out->text);
}

static bool is_private(const char *path, struct stat *out) {
    return lstat(path, out) == 0 && S_ISDIR(out->st_mode) && out->st_uid == geteuid() &&
           (out->st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

static bool has_unsent_work(const char *root) {
    stw_path path;
    bool exists = true;
    stw_status *doubt = stw_path_format(&path, "%s/" UNSENT, root);
    if (!doubt) doubt = stw_fs_exists(path.text, &exists);
    stw_status_free(doubt);
    return exists || doubt;
}

static stw_status *remove_in(const char *root, const char *name) {
    stw_path path;
    STW_TRY(stw_path_format(&path, "%s/%s", root, name));
    return stw_fs_remove_tree(path.text);
}

/* The lock file is removed last, since from then on another process may take the folder. */
static stw_status *remove_cache(const char *root) {
    static const char *const contents[] = {"run", "work", "kept", STW_LOCK_FILE};
    for (size_t i = 0; i < STW_COUNT(contents); i++) STW_TRY(remove_in(root, contents[i]));
    return stw_status_ignore(stw_fs_remove_directory(root), STW_CODE_BIT(STW_FAILED_PRECONDITION));
}

/* ---- The caches of other runs ---- */

typedef struct {
    const char *name;
    struct timespec used;
} other_cache;

typedef STW_ARRAY(other_cache) other_caches;

static int latest_first(const void *left, const void *right) {
    const struct timespec *a = &((const other_cache *)left)->used,
                          *b = &((const other_cache *)right)->used;
    if (a->tv_sec != b->tv_sec) return a->tv_sec > b->tv_sec ? -1 : 1;
    return (a->tv_nsec < b->tv_nsec) - (a->tv_nsec > b->tv_nsec);
}

static stw_status *find_other_caches(const char *parent, const stw_names *names,
                                     other_caches *out) {
    STW_TRY(STW_RESERVE(out, names->count));
    for (size_t i = 0; i < names->count; i++) {
        stw_path path;
        struct stat about;
        STW_TRY(stw_path_format(&path, "%s/%s", parent, names->items[i]));
        if (fnmatch(RUN_PATTERN "*", names->items[i], 0) == 0 && is_private(path.text, &about))
            out->items[out->count++] = (other_cache){names->items[i], about.st_mtim};
    }
    if (out->count > 0) qsort(out->items, out->count, sizeof *out->items, latest_first);
    return NULL;
}

static stw_status *remove_if_idle(const char *parent, const char *name) {
    stw_path root;
    stw_lock *lock;
    bool is_idle;
    STW_TRY(stw_path_format(&root, "%s/%s", parent, name));
    STW_TRY(stw_lock_try(root.text, 0, &lock, &is_idle));
    stw_status *status = is_idle && !has_unsent_work(root.text) ? remove_cache(root.text) : NULL;
    stw_lock_release(lock);
    return status;
}

static stw_status *remove_old(const char *parent, const char *own, const other_caches *all) {
    const char *kept[1 + OTHER_RUNS_KEPT] = {own};
    for (size_t i = 0; i < all->count; i++) {
        const char *name = all->items[i].name;
        size_t place = 0;
        while (place < STW_COUNT(kept) && kept[place] &&
               strncmp(kept[place], name, RUN_LENGTH) != 0)
            place++;
        if (place < STW_COUNT(kept) && name[RUN_LENGTH] != 't')
            kept[place] = name;
        else
            STW_TRY(stw_status_ignore(remove_if_idle(parent, name), STW_CODE_BIT(STW_NOT_FOUND)));
    }
    return NULL;
}

static stw_status *tidy(const char *parent, const char *own) {
    stw_names names = {0};
    other_caches all = {0};
    stw_status *status = stw_fs_list(parent, &names);
    if (!status) status = find_other_caches(parent, &names, &all);
    if (!status) status = remove_old(parent, own, &all);
    free(all.items);
    stw_names_free(&names);
    return status;
}

/* ---- Life ---- */

/* Leaves `lock` NULL if another process has the folder, or has just removed it. */
static stw_status *try_to_take(stw_cache *self, double wait_secs) {
    const char *root = self->root.text;
    if (mkdir(root, S_IRWXU) != 0 && errno != EEXIST)
        return stw_status_from_errno(errno, "cannot create the directory '%s'", root);
    if (!is_private(root, &(struct stat){0}) && access(root, F_OK) == 0)
        return stw_status_format(STW_PERMISSION_DENIED, "'%s' is not private to you", root);
    bool excludes = false;
    STW_TRY(stw_status_ignore(stw_lock_try(root, wait_secs, &self->lock, &excludes),
                              STW_CODE_BIT(STW_NOT_FOUND)));
    if (excludes || !self->lock) return NULL;
    return stw_status_format(STW_FAILED_PRECONDITION, "the file system of '%s' has no locks", root);
}

static stw_status *take(stw_cache *self, const char *parent, uint32_t hash, int rank,
                        bool is_launch) {
    STW_TRY(stw_path_format(&self->root, "%s/steward-%08x-%d", parent, hash, rank));
    /* A killed launch keeps its lock while the kernel frees its memory. */
    STW_TRY(try_to_take(self, is_launch ? 2 : 0));
    while (!self->lock) {
        uint64_t random;
        self->is_temporary = true;
        STW_TRY(stw_fs_unique_number(&random));
        STW_TRY(stw_path_format(&self->root, "%s/steward-%08x-t%" PRIx64, parent, hash, random));
        STW_TRY(try_to_take(self, 0));
    }
    return NULL;
}

static stw_status *set_up(stw_cache *self, const char *url, int rank, bool is_launch) {
    stw_path parent;
    STW_TRY(find_parent(&parent));
    STW_TRY(take(self, parent.text, stw_crc32c(geteuid(), url, strlen(url)), rank, is_launch));
    STW_TRY(stw_path_format(&self->run, "%s/run", self->root.text));
    STW_TRY(stw_path_format(&self->work, "%s/work", self->root.text));
    STW_TRY(stw_path_format(&self->kept, "%s/kept", self->root.text));
    STW_TRY(stw_fs_make_directories(self->kept.text));
    STW_TRY(stw_cache_clear(self));
    STW_TRY(stw_path_format(&self->unsent, "%s/" UNSENT, self->root.text));
    stw_status_warn(tidy(parent.text, stw_path_base(self->root.text)));
    return NULL;
}

stw_status *stw_cache_open(stw_cache *self, const char *url, int rank, bool is_launch) {
    return stw_status_annotate(set_up(self, url, rank, is_launch), "it needs a cache (" REMEDY ")");
}

stw_status *stw_cache_clear(const stw_cache *self) {
    STW_TRY(stw_fs_remove_tree(self->run.text));
    STW_TRY(stw_fs_remove_tree(self->work.text));
    STW_TRY(stw_fs_make_directory(self->run.text));
    return stw_fs_make_directory(self->work.text);
}

bool stw_cache_has_unsent(const stw_cache *self) {
    return *self->unsent.text && has_unsent_work(self->root.text);
}

static bool is_worth_keeping(const stw_cache *self) {
    stw_names kept = {0};
    if (!self->is_temporary && *self->kept.text)
        stw_status_free(stw_fs_list(self->kept.text, &kept));
    bool has_any = kept.count > 0;
    stw_names_free(&kept);
    return has_any || stw_cache_has_unsent(self);
}

stw_status *stw_cache_leave_unsent(const stw_cache *self) {
    STW_TRY(stw_fs_remove_tree(self->unsent.text));
    return stw_fs_rename(self->run.text, self->unsent.text);
}

void stw_cache_close(stw_cache *self) {
    if (self->lock)
        stw_status_warn(is_worth_keeping(self) ? stw_cache_clear(self)
                                               : remove_cache(self->root.text));
    stw_lock_release(self->lock);
}

/* ---- Files ---- */

stw_status *stw_cache_new_path(stw_cache *self, stw_path *out) {
    return stw_path_format(out, "%s/%" PRIu64, self->work.text, ++self->names_given);
}

stw_status *stw_cache_kept_path(const stw_cache *self, const char *object, stw_path *out) {
    uint32_t checkpoint = stw_crc32c(0, object, stw_checkpoint_name_length(object));
    return stw_path_format(out, "%s/%08x%s", self->kept.text, checkpoint, strrchr(object, '.'));
}

stw_status *stw_cache_keep(const stw_cache *self, const char *object, const char *file) {
    stw_path path;
    STW_TRY(stw_cache_kept_path(self, object, &path));
    const char *own = stw_path_base(path.text);
    stw_names names = {0};
    stw_status *status = stw_fs_list(self->kept.text, &names);
    for (size_t i = 0; !status && i < names.count; i++)
        if (strncmp(names.items[i], own, strcspn(own, ".")) != 0 ||
            strcmp(names.items[i], own) == 0)
            status = remove_in(self->kept.text, names.items[i]);
    stw_names_free(&names);
    return status ? status : stw_fs_link(file, path.text);
}

stw_status *stw_cache_make_parents(const char *directory, const char *name, stw_path *out) {
    STW_TRY(stw_path_format(out, "%s/%s", directory, name));
    /* Not stw_fs_make_directories(), whose syncs would wait for a save that is being written. */
    for (char *slash = out->text + strlen(directory); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        stw_status *status = stw_fs_make_directory(out->text);
        *slash = '/';
        STW_TRY(stw_status_ignore(status, STW_CODE_BIT(STW_ALREADY_EXISTS)));
    }
    return NULL;
}
