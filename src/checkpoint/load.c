#include "checkpoint/load.h"

#include <steward/state.h>

#include "base/check_mode.h"
#include "base/fs.h"
#include "base/options.h"
#include "checkpoint/files.h"
#include "format/safetensors.h"
#include "remote/mirror.h"
#include "state/restore.h"

/* ---- Finding the checkpoint ---- */

/* Gives "" unless `path` stands for one checkpoint. */
static stw_status *find_single(const char *path, stw_path *out) {
    static const char *const suffixes[] = {"", "/variables/variables"};
    for (size_t i = 0; i < STW_COUNT(suffixes); i++) {
        bool exists;
        STW_TRY(stw_path_format(out, "%s%s.index", path, suffixes[i]));
        STW_TRY(stw_fs_exists(out->text, &exists));
        if (exists) return stw_path_format(out, "%s%s", path, suffixes[i]);
    }
    return stw_safetensors_find(path, out);
}

static stw_status *load_single(const char *path, stw_load_fn *load, void *user) {
    stw_checkpoint checkpoint;
    stw_status *status = stw_checkpoint_open_weights(path, &checkpoint);
    if (!status) status = load(user, &checkpoint);
    stw_checkpoint_close(&checkpoint);
    return status;
}

static stw_status *load_local(const char *path, stw_load_fn *load, void *user) {
    stw_path single;
    STW_TRY(stw_path_check_local(path));
    STW_TRY(find_single(path, &single));
    if (*single.text) return load_single(single.text, load, user);

    bool found = false;
    struct stat about = {0};
    stw_status_free(stw_fs_stat(path, &about));
    if (!S_ISREG(about.st_mode))
        STW_TRY(stw_restore_newest(path, NULL, (stw_search){load, .user = user}, &found));
    if (found) return NULL;
    return stw_status_format(STW_NOT_FOUND,
                             "it is not a checkpoint's prefix, a run directory with "
                             "a checkpoint, a SavedModel or safetensors. Load a .keras or .h5 "
                             "file in Python, before the export");
}

stw_status *stw_load_from_path(const char *path, stw_load_fn *load, void *user) {
    stw_path cached;
    stw_mirror *mirror;
    STW_TRY(stw_mirror_for_reading(&path, &cached, STW_FOR_CHECKPOINTS, &mirror));
    stw_status *status = mirror ? stw_mirror_check_exists(mirror) : NULL;
    if (!status) status = load_local(path, load, user);
    stw_mirror_close(mirror);
    return status;
}

/* ---- For a program ---- */

typedef struct {
    stw_read_fn *read;
    void *user;
} loader;

static stw_status *call_reader(void *user, const stw_checkpoint *checkpoint) {
    const loader *self = user;
    return self->read(self->user, checkpoint->bundle, checkpoint->step);
}

/* Loads the best checkpoint, and fails if that is damaged: the second best is not what was asked
 * for. */
static stw_status *load_first_ranked(const stw_checkpoint_list *list, loader *self) {
    const stw_checkpoint_info *info;
    for (size_t i = 0; (info = stw_checkpoint_list_at(list, i)); i++)
        if (info->best_rank == 1) return load_single(info->prefix, call_reader, self);
    return stw_status_format(STW_NOT_FOUND, "it has no best checkpoint: either the run has "
                                            "reported no value of a `best_metric`, or that "
                                            "checkpoint has been deleted");
}

/* Retries, since a live run deletes its best checkpoint as soon as it has a better one. */
static stw_status *load_best_of_local(const char *run, loader *self) {
    for (int tries_left = 9;; tries_left--) {
        stw_checkpoint_list *list;
        STW_TRY(stw_checkpoint_list_read(run, &list));
        stw_status *status = load_first_ranked(list, self);
        bool is_live = stw_checkpoint_list_is_claimed(list);
        stw_checkpoint_list_destroy(list);
        if (!is_live || tries_left == 0 || !stw_status_in(status, STW_DAMAGE_CODES)) return status;
        stw_status_free(status);
    }
}

static stw_status *load_best(const char *run, loader *self) {
    stw_path cached;
    stw_mirror *mirror;
    STW_TRY(stw_mirror_for_reading(&run, &cached, STW_FOR_CHECKPOINTS, &mirror));
    stw_status *status = mirror ? stw_mirror_check_exists(mirror) : NULL;
    if (!status) status = load_best_of_local(run, self);
    stw_mirror_close(mirror);
    return status;
}

static stw_status *load_chosen(const char *path, stw_load_choice choice, loader *self) {
    stw_path run, prefix;
    STW_TRY(stw_check_mode_find(&path, "/" STW_STATE_FILE, &run));
    STW_TRY(stw_check_mode_find(&path, ".index", &prefix));
    return choice == STW_LOAD_BEST ? load_best(path, self)
                                   : stw_load_from_path(path, call_reader, self);
}

static stw_status *name_source(stw_status *status, const char *path) {
    return stw_status_annotate(status, "cannot load '%s'", path ? path : "");
}

stw_status *stw_load_with(const char *path, stw_load_choice choice, stw_read_fn *read, void *user) {
    return name_source(read ? load_chosen(path, choice, &(loader){read, user})
                            : stw_status_format(STW_INVALID_ARGUMENT, "`read` is NULL"),
                       path);
}

/* ---- Into a program's buffers ---- */

typedef struct {
    stw_entries entries;
    int64_t step;
} filler;

static stw_status *fill(void *user, const stw_bundle *bundle, int64_t step) {
    filler *self = user;
    self->step = step;
    return stw_entries_load(&self->entries, bundle, "`steward inspect` lists its tensors");
}

static stw_status *list_targets(const stw_load_target *targets, size_t count, stw_entries *out) {
    for (size_t i = 0; i < count; i++) {
        if (!targets || !stw_is_given(targets[i].name))
            return stw_status_format(STW_INVALID_ARGUMENT, "target %zu needs a name", i);
        const stw_load_target *target = &targets[i];
        stw_state_entry entry = {{target->name, target->dtype, target->rank, target->dims},
                                 .data = target->data};
        STW_TRY(stw_status_annotate(stw_state_entry_measure(&entry), "'%s'", target->name));
        STW_TRY(stw_entries_add(out, entry));
    }
    return NULL;
}

stw_status *stw_load(const char *path, stw_load_choice choice, const stw_load_target *targets,
                     size_t count, int64_t *out_step) {
    filler self = {0};
    stw_status *status = name_source(list_targets(targets, count, &self.entries), path);
    if (!status) status = stw_load_with(path, choice, fill, &self);
    stw_entries_free(&self.entries);
    if (out_step) *out_step = status ? -1 : self.step;
    return status;
}
