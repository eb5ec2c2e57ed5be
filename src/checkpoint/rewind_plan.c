#include "checkpoint/rewind_plan.h"

#include <stdio.h>
#include <string.h>

#include "base/fs.h"
#include "checkpoint/best.h"
#include "checkpoint/files.h"

static stw_status *split_at_target(const stw_catalog *catalog, const char *name,
                                   stw_retention_plan *plan) {
    /* Backwards, so that the new state file lists the oldest first. */
    for (size_t i = catalog->names.count; i-- > 0;) {
        const char *other = catalog->names.items[i];
        if (stw_checkpoint_names_match(other, name) &&
            stw_checkpoint_name_step(other) > stw_checkpoint_name_step(name))
            STW_TRY(stw_names_add(&plan->abandoned, other));
        else if (i < catalog->listed && strcmp(other, name) != 0)
            STW_TRY(stw_names_add(&plan->listed, other));
    }
    return stw_names_add(&plan->listed, name);
}

static stw_status *name_new_folder(const char *directory, stw_retention_plan *plan) {
    bool is_taken = true;
    for (int number = 1; is_taken; number++) {
        (void)snprintf(plan->folder, sizeof plan->folder, "abandoned-%d", number);
        stw_path path;
        STW_TRY(stw_path_format(&path, "%s/%s", directory, plan->folder));
        STW_TRY(stw_fs_exists(path.text, &is_taken));
    }
    return NULL;
}

/* Packs the checkpoint's note without its ending. The list of the best is checked again, since
 * those checkpoints may have been deleted since. */
static stw_status *pack_reopened(const char *directory, stw_retention_plan *plan) {
    Stw__Note note = *plan->newest.note;
    note.end = NULL;
    stw_best_list best = {0};
    stw_status *status = stw_best_list_inherit(&best, directory, &note, &plan->listed);
    if (!status) status = stw_best_list_pack(&best, note, &plan->note);
    stw_best_list_free(&best);
    return status;
}

stw_status *stw_rewind_plan_make(const char *directory, const char *name, stw_retention_plan *out) {
    *out = (stw_retention_plan){0};
    STW_TRY(stw_checkpoint_open_in(directory, name, &out->newest));
    stw_catalog catalog;
    stw_status *status = stw_catalog_read(directory, true, &catalog);
    if (!status) status = split_at_target(&catalog, name, out);
    stw_catalog_free(&catalog);
    if (!status) status = pack_reopened(directory, out);
    return status ? status : name_new_folder(directory, out);
}
