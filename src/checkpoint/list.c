/* The public stw_checkpoint_list: a directory's checkpoints with their steps, times and ranks, for
 * programs that only read. */
#include <steward/run_directory.h>

#include <stdlib.h>

#include "base/check_mode.h"
#include "base/lock.h"
#include "checkpoint/catalog.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/files.h"
#include "remote/mirror.h"

struct stw_checkpoint_list {
    stw_catalog catalog;
    stw_checkpoint latest; /* its note lists the best checkpoints */
    stw_names prefixes;
    STW_ARRAY(stw_checkpoint_info) infos;
    bool is_claimed;
    bool is_of_url;
};

static void rank(const Stw__Note *note, const char *name, stw_checkpoint_info *info) {
    const Stw__Note__Best *best = stw_note_find_best(note, name);
    if (!best || best->has_displaced_at) return;
    do info->best_rank++;
    while (note->best[info->best_rank - 1] != best);
    info->metric = note->metric;
    info->metric_value = best->value;
}

static stw_status *add_info(stw_checkpoint_list *list, const char *directory, size_t index) {
    const char *name = list->catalog.names.items[index];
    stw_checkpoint checkpoint;
    stw_status *damage = stw_checkpoint_open_in(directory, name, &checkpoint);
    bool has_note = !damage;
    if (!damage) damage = stw_status_clone(stw_bundle_frozen_damage(checkpoint.bundle));
    stw_checkpoint_info *info = &list->infos.items[list->infos.count++];
    *info = (stw_checkpoint_info){.damage = damage,
                                  .listed = index < list->catalog.listed,
                                  .step = checkpoint.step,
                                  .wall_time = checkpoint.wall_time,
                                  .end = checkpoint.ending.reason};
    if (has_note && !list->latest.note)
        list->latest = checkpoint;
    else
        stw_checkpoint_close(&checkpoint);

    rank(list->latest.note, name, info);
    char *url = list->is_of_url ? stw_mount_show_urls(checkpoint.prefix.text) : NULL;
    if (list->is_of_url && !url) return stw_out_of_memory();
    stw_status *status = stw_names_add(&list->prefixes, url ? url : checkpoint.prefix.text);
    free(url);
    if (!status) info->prefix = list->prefixes.items[index];
    return status;
}

static stw_status *look_for_lock(stw_checkpoint_list *list, const char *directory) {
    stw_path path;
    STW_TRY(stw_path_format(&path, "%s/" STW_LOCK_FILE, directory));
    return stw_fs_exists(path.text, &list->is_claimed);
}

static stw_status *fill(stw_checkpoint_list *list, const char *directory) {
    STW_TRY(stw_catalog_read(directory, false, &list->catalog));
    STW_TRY(look_for_lock(list, directory));
    STW_TRY(STW_RESERVE(&list->infos, list->catalog.names.count));
    for (size_t i = 0; i < list->catalog.names.count; i++) STW_TRY(add_info(list, directory, i));
    return NULL;
}

stw_status *stw_checkpoint_list_read(const char *directory, stw_checkpoint_list **out) {
    *out = NULL;
    stw_path redirected, cached;
    STW_TRY(stw_check_mode_find(&directory, "/" STW_STATE_FILE, &redirected));
    stw_checkpoint_list *list = calloc(1, sizeof *list);
    if (!list) return stw_out_of_memory();
    stw_mirror *mirror;
    stw_status *status = stw_mirror_for_reading(&directory, &cached, STW_FOR_CHECKPOINTS, &mirror);
    list->is_of_url = mirror != NULL;
    if (!status) status = fill(list, directory);
    stw_mirror_close(mirror);
    if (status)
        stw_checkpoint_list_destroy(list);
    else
        *out = list;
    return status;
}

void stw_checkpoint_list_destroy(stw_checkpoint_list *list) {
    if (!list) return;
    for (size_t i = 0; i < list->infos.count; i++)
        stw_status_free((stw_status *)list->infos.items[i].damage);
    free(list->infos.items);
    stw_names_free(&list->prefixes);
    stw_checkpoint_close(&list->latest);
    stw_catalog_free(&list->catalog);
    free(list);
}

const stw_checkpoint_info *stw_checkpoint_list_at(const stw_checkpoint_list *list, size_t index) {
    return index < list->infos.count ? &list->infos.items[index] : NULL;
}

const stw_checkpoint_info *stw_checkpoint_list_latest(const stw_checkpoint_list *list) {
    for (size_t i = 0; i < list->infos.count; i++)
        if (!list->infos.items[i].damage) return &list->infos.items[i];
    return NULL;
}

const stw_checkpoint_info *stw_checkpoint_list_best(const stw_checkpoint_list *list) {
    const stw_checkpoint_info *best = NULL;
    for (size_t i = 0; i < list->infos.count; i++) {
        const stw_checkpoint_info *info = &list->infos.items[i];
        if (info->best_rank && !info->damage && (!best || info->best_rank < best->best_rank))
            best = info;
    }
    return best;
}

const stw_status *stw_checkpoint_list_state_error(const stw_checkpoint_list *list) {
    return list->catalog.state_error;
}

const char *stw_checkpoint_list_tracked(const stw_checkpoint_list *list, size_t index,
                                        stw_bytes *out_bytes) {
    *out_bytes = (stw_bytes){0};
    const Stw__Note *note = list->latest.note;
    if (!note || index >= note->n_state) return NULL;
    const Stw__Note__State *entry = note->state[index];
    *out_bytes = (stw_bytes){(const char *)entry->value.data, entry->value.len};
    return entry->name;
}

bool stw_checkpoint_list_is_claimed(const stw_checkpoint_list *list) {
    return list->is_claimed;
}
