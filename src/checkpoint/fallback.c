#include "checkpoint/fallback.h"

#include <string.h>

#include <steward/log.h>

#include "base/fs.h"
#include "checkpoint/catalog.h"
#include "checkpoint/files.h"
#include "format/state_file.h"

/* ---- Repairing ---- */

/* Moves a file into the first folder "KIND-N" that has none of its name, so that a repair which
 * is cut short and repeated ends as one that was not. */
static stw_status *move_aside(const char *file, const char *kind) {
    stw_path directory;
    stw_path quarantine;
    stw_path destination;
    STW_TRY(stw_path_parent(file, &directory));
    bool is_taken = true;
    for (int number = 1; is_taken; number++) {
        STW_TRY(stw_path_format(&quarantine, "%s/%s-%d", directory.text, kind, number));
        STW_TRY(stw_path_format(&destination, "%s/%s", quarantine.text, stw_path_base(file)));
        STW_TRY(stw_fs_exists(destination.text, &is_taken));
    }
    STW_TRY(stw_status_ignore(stw_fs_make_directory(quarantine.text),
                              STW_CODE_BIT(STW_ALREADY_EXISTS)));
    STW_TRY(stw_fs_sync(directory.text));
    stw_log(STW_LOG_WARNING, "keeping the %s checkpoint's file as '%s'", kind, destination.text);
    STW_TRY(stw_fs_rename(file, destination.text));
    return stw_fs_sync(quarantine.text);
}

static stw_status *move_damaged(const char *file) {
    return move_aside(file, "damaged");
}

static stw_status *move_abandoned(const char *file) {
    return move_aside(file, "abandoned");
}

/* The meta graph goes first, because no later repair would find it on its own. */
static stw_status *set_aside(const char *directory, const char *name, bool is_damaged) {
    stw_status *(*move)(const char *) = is_damaged ? move_damaged : move_abandoned;
    STW_TRY(stw_checkpoint_each_file(directory, name, STW_PART_META, move));
    return stw_checkpoint_each_file(directory, name, STW_PART_ALL, move);
}

/* Without a state file to go by, the list is the one in the checkpoint's note. Listing all that is
 * on disk would hand keepers and best checkpoints to retention. */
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
                                    const Stw__Note *note, bool goes_back) {
    if (good == 0 && !catalog->state_error) return NULL;
    char *const *names = catalog->names.items;
    for (size_t i = 0; i < good; i++)
        if (!goes_back || stw_checkpoint_names_match(names[i], names[good]))
            STW_TRY(set_aside(directory, names[i], !goes_back));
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

/* An I/O error says nothing about the checkpoint, and falling back from it would lose work. */
static stw_status *try_checkpoint(const char *directory, const stw_search *search,
                                  const stw_catalog *catalog, size_t index, bool *out_is_damaged) {
    const char *name = catalog->names.items[index];
    stw_checkpoint checkpoint;
    stw_status *status = stw_checkpoint_open_in(directory, name, &checkpoint);
    *out_is_damaged = stw_status_in(status, STW_DAMAGE_CODES);
    if (!status) {
        status = search->load(search->user, &checkpoint);
        bool exists = true; /* the writer may have pruned it under a reader */
        if (status && !search->repairs)
            stw_status_free(stw_checkpoint_exists(directory, name, &exists));
        *out_is_damaged = stw_status_code(status) == STW_DATA_LOSS || !exists;
    }
    if (!status && search->repairs)
        status =
            repair_directory(directory, catalog, index, checkpoint.note, search->before_step > 0);
    stw_checkpoint_close(&checkpoint);
    return stw_status_annotate(status, "cannot restore '%s/%s'", directory, name);
}

static stw_status *try_older(const char *directory, const stw_search *search,
                             const stw_catalog *catalog, bool *out_found) {
    char *const *names = catalog->names.items;
    size_t count = search->keeps_all ? catalog->names.count : catalog->listed;
    for (size_t i = 0; i < count; i++) {
        int64_t step = stw_checkpoint_name_step(names[i]);
        if (step < 0 || step >= search->before_step) continue;
        if (!stw_checkpoint_names_match(names[i], names[0])) continue; /* another saver's */
        bool is_damaged;
        stw_status *status = try_checkpoint(directory, search, catalog, i, &is_damaged);
        *out_found = !status;
        if (!is_damaged) return status;
        stw_status_warn(status);
    }
    return NULL;
}

static stw_status *try_all(const char *directory, stw_search search, const stw_catalog *catalog,
                           bool *out_found) {
    STW_TRY(try_older(directory, &search, catalog, out_found));
    if (*out_found) return NULL;
    search.before_step = 0;

    bool was_never_used = stw_status_code(catalog->state_error) == STW_NOT_FOUND;
    if (catalog->names.count == 0 && was_never_used) return NULL;
    if (catalog->state_error)
        stw_log(STW_LOG_WARNING, "%s; going by the checkpoints that are there",
                stw_status_message(catalog->state_error));

    stw_status *cause = NULL;
    for (size_t i = 0; i < catalog->names.count; i++) {
        bool is_damaged;
        stw_status *status = try_checkpoint(directory, &search, catalog, i, &is_damaged);
        if (!is_damaged) {
            stw_status_free(cause);
            *out_found = !status;
            return status;
        }
        stw_log(STW_LOG_WARNING, "%s; falling back to an older one", stw_status_message(status));
        cause = stw_status_first(cause, status);
    }
    stw_status *status = stw_status_format(
        STW_DATA_LOSS,
        "'%s' has no good checkpoint left (%s): put one back from a backup, or use an empty "
        "directory to start over",
        directory, stw_status_message(cause ? cause : catalog->state_error));
    stw_status_free(cause);
    return status;
}

stw_status *stw_restore_newest(const char *directory, stw_search search, bool *out_found) {
    *out_found = false;
    stw_status *status = NULL;
    /* A fast writer can prune all that a reader has just listed. */
    for (int tries = search.repairs ? 1 : 3; tries > 0; tries--) {
        stw_status_free(status);
        stw_catalog catalog;
        status = stw_catalog_read(directory, search.repairs, &catalog);
        if (!status) status = try_all(directory, search, &catalog, out_found);
        stw_catalog_free(&catalog);
        if (stw_status_code(status) != STW_DATA_LOSS) break;
    }
    return status;
}
