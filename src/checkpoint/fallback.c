#include "checkpoint/fallback.h"

#include <string.h>

#include <steward/log.h>

#include "base/fs.h"
#include "checkpoint/catalog.h"
#include "checkpoint/files.h"
#include "format/state_file.h"

/* ---- Repairing ---- */

/* Moves a file into the first folder "damaged-N" that has no file of that name, so that a repair
 * which is interrupted and repeated has the same result as one that was not. */
static stw_status *move_aside(const char *file) {
    stw_path directory;
    stw_path quarantine;
    stw_path destination;
    STW_TRY(stw_path_parent(file, &directory));
    bool is_taken = true;
    for (int number = 1; is_taken; number++) {
        STW_TRY(stw_path_format(&quarantine, "%s/damaged-%d", directory.text, number));
        STW_TRY(stw_path_format(&destination, "%s/%s", quarantine.text, stw_path_base(file)));
        STW_TRY(stw_fs_exists(destination.text, &is_taken));
    }
    STW_TRY(stw_status_ignore(stw_fs_make_directory(quarantine.text),
                              STW_CODE_BIT(STW_ALREADY_EXISTS)));
    STW_TRY(stw_fs_sync(directory.text));
    stw_log(STW_LOG_WARNING, "keeping a damaged checkpoint's file as '%s/%s'",
            stw_path_base(quarantine.text), stw_path_base(file));
    STW_TRY(stw_fs_rename(file, destination.text));
    return stw_fs_sync(quarantine.text);
}

/* The meta graph goes first, because no later repair would find it on its own. */
static stw_status *set_aside(const char *directory, const char *name) {
    STW_TRY(stw_checkpoint_each_file(directory, name, STW_PART_META, move_aside));
    return stw_checkpoint_each_file(directory, name, STW_PART_ALL, move_aside);
}

/* Lists the checkpoints that are older than the one at index `good`. If the state file does not
 * list that one, the names come from its note. Listing all that is on disk would let retention
 * delete the permanent and the best checkpoints. */
static stw_status *list_older(const char *directory, const stw_catalog *catalog, size_t good,
                              const Stw__Note *note, stw_names *out) {
    for (size_t i = catalog->listed; i > good + 1; i--)
        STW_TRY(stw_names_add(out, catalog->names.items[i - 1]));
    for (size_t i = 0; good >= catalog->listed && i + 1 < note->n_listed; i++) {
        const char *name = stw_path_base(note->listed[i]);
        bool exists = false;
        STW_TRY(stw_checkpoint_exists(directory, name, &exists));
        if (exists && strcmp(name, catalog->names.items[good]) != 0)
            STW_TRY(stw_names_add(out, name));
    }
    return NULL;
}

static stw_status *repair_directory(const char *directory, const stw_catalog *catalog, size_t good,
                                    const Stw__Note *note) {
    if (good == 0 && !catalog->state_error) return NULL;
    char *const *names = catalog->names.items;
    for (size_t i = 0; i < good; i++) STW_TRY(set_aside(directory, names[i]));
    STW_TRY(stw_fs_sync(directory)); /* in case a repair that was killed has moved some */

    stw_path path;
    stw_names listed = {0};
    stw_buffer text = {0};
    stw_status *status = stw_path_format(&path, "%s/" STW_STATE_FILE, directory);
    if (!status) status = list_older(directory, catalog, good, note, &listed);
    if (!status) status = stw_names_add(&listed, names[good]);
    if (!status) status = stw_state_file_format(&listed, &text);
    if (!status) status = stw_fs_replace_file(path.text, text.items, text.count);
    stw_buffer_free(&text);
    stw_names_free(&listed);
    return status;
}

/* ---- Searching ---- */

/* Warns if there is a later checkpoint than the one resumed, which means that someone has edited
 * the state file. */
static void warn_of_later(const char *directory, const stw_catalog *catalog, size_t good) {
    const char *resumed = catalog->names.items[good];
    for (size_t i = good + 1; i < catalog->names.count; i++) {
        const char *name = catalog->names.items[i];
        if (!stw_checkpoint_names_match(name, resumed) ||
            stw_checkpoint_name_step(name) <= stw_checkpoint_name_step(resumed))
            continue;
        stw_log(STW_LOG_WARNING,
                "resuming from %s as the state file says, though '%s' also has the later %s; "
                "`steward rewind` would set the later checkpoints aside",
                resumed, directory, name);
        return;
    }
}

typedef struct {
    const char *directory;
    const stw_owner *owner;
    stw_search search;
    stw_catalog catalog;
} searcher;

/* Whether a live run has deleted the checkpoint while we were reading it. Both the name and the
 * prefix are checked, since in a download they differ. */
static bool is_pruned(const searcher *self, const char *name, const stw_checkpoint *checkpoint) {
    bool by_name = true, by_prefix = true;
    const char *within = checkpoint->prefix.text + strlen(self->directory);
    stw_status_free(stw_checkpoint_exists(self->directory, name, &by_name));
    if (!by_name) stw_status_free(stw_checkpoint_exists(self->directory, within, &by_prefix));
    return !by_name && !by_prefix;
}

/* An I/O error says nothing about the checkpoint, and falling back from it would lose work. */
static stw_status *try_checkpoint(const searcher *self, size_t index, bool *out_is_damaged) {
    const char *name = self->catalog.names.items[index];
    stw_checkpoint checkpoint;
    stw_status *status = stw_checkpoint_open_in(self->directory, name, &checkpoint);
    *out_is_damaged = stw_status_in(status, STW_DAMAGE_CODES);
    if (!status) {
        if (!self->search.reads_part) status = stw_bundle_fetch(checkpoint.bundle);
        if (!status) status = self->search.load(self->search.user, &checkpoint);
        *out_is_damaged = stw_status_code(status) == STW_DATA_LOSS ||
                          (status && !self->owner && is_pruned(self, name, &checkpoint));
    }
    if (!status && self->owner) {
        warn_of_later(self->directory, &self->catalog, index);
        status =
            repair_directory(self->owner->guarded.text, &self->catalog, index, checkpoint.note);
    }
    stw_checkpoint_close(&checkpoint);
    return stw_status_annotate(status, "cannot restore '%s/%s'", self->directory, name);
}

static stw_status *none_is_good(const char *directory, const stw_status *cause) {
    const char *message = stw_status_message(cause);
    return stw_status_format(STW_DATA_LOSS,
                             "'%s' has no good checkpoint left (%s): %sput one back from a backup, "
                             "or use an empty directory to start over",
                             directory, message,
                             strstr(message, STW_FROZEN_DAMAGE)
                                 ? "launch the run with the same frozen values in its buffers or "
                                   "its warm start, which mends that file. Otherwise "
                                 : "");
}

static stw_status *try_all(const searcher *self, bool *out_found) {
    const stw_catalog *catalog = &self->catalog;
    bool was_never_used = stw_status_code(catalog->state_error) == STW_NOT_FOUND;
    if (catalog->names.count == 0 && was_never_used) return NULL;
    if (catalog->state_error)
        stw_log(STW_LOG_WARNING, "%s; going by the checkpoints that are there",
                stw_status_message(catalog->state_error));

    stw_status *cause = NULL;
    for (size_t i = 0; i < catalog->names.count; i++) {
        bool is_damaged;
        stw_status *status = try_checkpoint(self, i, &is_damaged);
        if (!is_damaged) {
            stw_status_free(cause);
            *out_found = !status;
            return status;
        }
        stw_log(STW_LOG_WARNING, "%s; falling back to an older one", stw_status_message(status));
        cause = stw_status_first(cause, status);
    }
    stw_status *status = none_is_good(self->directory, cause ? cause : catalog->state_error);
    stw_status_free(cause);
    return status;
}

/* Reads the catalog again, and returns whether the newest checkpoint has changed. */
static bool read_newer_catalog(searcher *self) {
    stw_catalog old = self->catalog;
    stw_status *status = stw_catalog_read(self->directory, false, &self->catalog);
    const stw_names *names = &self->catalog.names;
    bool is_newer = !status && names->count > 0 &&
                    (old.names.count == 0 || strcmp(old.names.items[0], names->items[0]) != 0);
    stw_status_free(status);
    stw_catalog_free(&old);
    return is_newer;
}

stw_status *stw_restore_newest(const char *directory, const stw_owner *owner, stw_search search,
                               bool *out_found) {
    searcher self = {directory, owner, .search = search};
    *out_found = false;
    stw_status *status = stw_catalog_read(directory, owner != NULL, &self.catalog);
    if (!status) status = try_all(&self, out_found);
    /* A fast writer can prune all that a reader has just listed. */
    for (int tries = owner ? 0 : 2; tries > 0 && stw_status_code(status) == STW_DATA_LOSS;
         tries--) {
        if (!read_newer_catalog(&self)) break;
        stw_status_free(status);
        status = try_all(&self, out_found);
    }
    stw_catalog_free(&self.catalog);
    return status;
}

static stw_status *try_older(const searcher *self, stw_path *out_name) {
    char *const *names = self->catalog.names.items;
    size_t count = self->search.keeps_all ? self->catalog.names.count : self->catalog.listed;
    for (size_t i = 0; i < count; i++) {
        int64_t step = stw_checkpoint_name_step(names[i]);
        if (step < 0 || step >= self->search.before_step) continue;
        if (!stw_checkpoint_names_match(names[i], names[0])) continue; /* another saver's */
        bool is_damaged;
        stw_status *status = try_checkpoint(self, i, &is_damaged);
        if (!is_damaged) return status ? status : stw_path_format(out_name, "%s", names[i]);
        stw_status_warn(status);
    }
    return NULL;
}

stw_status *stw_restore_older(const char *directory, stw_search search, stw_path *out_name) {
    searcher self = {directory, .search = search};
    out_name->text[0] = '\0';
    stw_status *status = stw_catalog_read(directory, false, &self.catalog);
    if (!status) status = try_older(&self, out_name);
    stw_catalog_free(&self.catalog);
    return status;
}
