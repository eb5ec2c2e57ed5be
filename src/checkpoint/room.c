#include "checkpoint/room.h"

#include <errno.h>

#include "base/fs.h"
#include "checkpoint/catalog.h"
#include "checkpoint/files.h"

enum { FEWEST_KEPT = 2 };

bool stw_is_disk_full(const stw_status *status) {
    return stw_status_has_errno(status, ENOSPC) || stw_status_has_errno(status, EDQUOT);
}

static stw_status *count_spare(const char *directory, const stw_save *save, const stw_names *listed,
                               const stw_checkpoint *newest, uint64_t *spare, int *count) {
    for (size_t i = listed->count; i-- > 0;) {
        const char *name = listed->items[i];
        if (!stw_checkpoint_names_match(name, save->name)) continue;
        if (++*count > FEWEST_KEPT && !stw_note_find_best(newest->note, name))
            STW_TRY(stw_checkpoint_add_size(directory, name, spare));
    }
    return NULL;
}

/* The next checkpoint is taken to be as large as the newest. */
static stw_status *choose(const char *directory, const stw_save *save, const stw_names *listed,
                          bool has_refused, int *out_keep) {
    const char *name = listed->items[listed->count - 1];
    uint64_t free_space = stw_fs_free_space(directory), needed = 0, spare = 0;
    STW_TRY(stw_checkpoint_add_size(directory, name, &needed));
    if (free_space >= needed && !has_refused) return NULL;

    stw_checkpoint newest;
    int count = 0;
    stw_status *status = stw_checkpoint_open_in(directory, name, &newest);
    if (!status) status = count_spare(directory, save, listed, &newest, &spare, &count);
    stw_checkpoint_close(&newest);
    if (!status && spare > 0 && (free_space >= needed || spare >= needed - free_space))
        *out_keep = count - 1;
    return status;
}

stw_status *stw_choose_fewer(const char *directory, const stw_save *save, bool has_refused,
                             int *out_keep) {
    *out_keep = 0;
    if (!save->retention.may_make_room || !save->capture) return NULL;
    stw_names listed = {0};
    stw_status *status = stw_state_file_read(directory, save->state_file, &listed);
    if (!status && listed.count > FEWEST_KEPT)
        status = choose(directory, save, &listed, has_refused, out_keep);
    stw_names_free(&listed);
    return stw_status_ignore(status, STW_BAD_STATE_CODES);
}
