#include "checkpoint/room.h"

#include <errno.h>
#include <stdlib.h>

#include "base/fs.h"
#include "checkpoint/catalog.h"
#include "checkpoint/files.h"

enum { FEWEST_KEPT = 2 };

bool stw_is_disk_full(const stw_status *status) {
    return stw_status_has_errno(status, ENOSPC) || stw_status_has_errno(status, EDQUOT);
}

/* Returns the bytes that deleting the files would free, and empties `files`. A file with several
 * hard links counts once, and only if all of its links are among them. */
static uint64_t take_size(stw_file_stats *files) {
    uint64_t size = 0;
    for (size_t i = 0; i < files->count; i++) {
        const struct stat *file = &files->items[i];
        nlink_t links = 1;
        for (size_t j = 0; file->st_nlink > 1 && j < i; j++)
            links += files->items[j].st_ino == file->st_ino;
        if (links >= file->st_nlink) size += (uint64_t)file->st_size;
    }
    free(files->items);
    *files = (stw_file_stats){0};
    return size;
}

static stw_status *count_spare(const char *directory, const stw_save *save, const stw_names *listed,
                               const stw_checkpoint *newest, stw_file_stats *spare, int *count) {
    for (size_t i = listed->count; i-- > 0;) {
        const char *name = listed->items[i];
        if (!stw_checkpoint_names_match(name, save->name)) continue;
        if (++*count > FEWEST_KEPT && !stw_note_find_best(newest->note, name))
            STW_TRY(stw_checkpoint_stat(directory, name, spare));
    }
    return NULL;
}

/* The next checkpoint is assumed to be as large as the newest, without the files that the newest
 * shares with others. */
static stw_status *choose(const char *directory, const stw_save *save, const stw_names *listed,
                          bool has_refused, int *out_keep) {
    const char *name = listed->items[listed->count - 1];
    stw_file_stats files = {0};
    stw_status *status = stw_checkpoint_stat(directory, name, &files);
    uint64_t free_space = stw_fs_free_space(directory), needed = take_size(&files);
    if (status || (free_space >= needed && !has_refused)) return status;

    stw_checkpoint newest;
    int count = 0;
    status = stw_checkpoint_open_in(directory, name, &newest);
    if (!status) status = count_spare(directory, save, listed, &newest, &files, &count);
    uint64_t spare = take_size(&files);
    stw_checkpoint_close(&newest);
    if (!status && spare > 0 && (free_space >= needed || spare >= needed - free_space))
        *out_keep = count - 1;
    return status;
}

stw_status *stw_choose_keep_for_full_disk(const char *directory, const stw_save *save,
                                          bool has_refused, int *out_keep) {
    *out_keep = 0;
    if (!save->retention.may_make_room || !save->capture) return NULL;
    stw_names listed = {0};
    stw_status *status = stw_state_file_read(directory, save->state_file, &listed);
    if (!status && listed.count > FEWEST_KEPT)
        status = choose(directory, save, &listed, has_refused, out_keep);
    stw_names_free(&listed);
    return stw_status_ignore(status, STW_BAD_STATE_CODES);
}
