#include "remote/shards.h"

#include <string.h>

typedef enum { DATA, INDEX, DONE, FILES_IN_PART } part_file;

static const char *const suffixes[] = {STW_PART_DATA_SUFFIX, ".index", STW_PART_DONE_SUFFIX};

static stw_status *local_path(const stw_group_save *save, int rank, part_file file, stw_path *out) {
    return stw_path_format(out, "%s/%d%s", save->directory, rank, suffixes[file]);
}

/* The data goes straight to the name that it has in the checkpoint. The rest is deleted later. */
static stw_status *object_name(const stw_group_save *save, int rank, part_file file,
                               stw_path *out) {
    const char *launch = save->launch.text;
    if (file == DATA)
        return stw_path_format(out, STW_GROUP_FOLDER_NAME "%s.data-%05d-of-%05d", launch,
                               save->number, save->name, rank, save->shards);
    return stw_path_format(out, STW_GROUP_FOLDER_NAME "%d%s.part", launch, save->number, rank,
                           suffixes[file]);
}

stw_status *stw_shards_check_launch(stw_mirror *mirror, stw_launch launch) {
    stw_objects objects = {0};
    stw_status *status = stw_store_list(mirror->store, STW_UPLOADS, &objects);
    bool is_there = strcmp(stw_latest_claim(&objects).text, launch.text) == 0;
    stw_objects_free(&objects);
    if (status || is_there) return status;
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "'%s' is not the run that rank 0 has opened: give all ranks the same "
                             "URL and the same store",
                             mirror->url.text.text);
}

/* ---- Each rank ---- */

static stw_status *put_part(const stw_group_save *save, int rank, const char *outbox) {
    stw_path path, object, link;
    for (part_file file = FILES_IN_PART; file-- > DATA;) {
        STW_TRY(local_path(save, rank, file, &path));
        STW_TRY(object_name(save, rank, file, &object));
        STW_TRY(stw_cache_make_parents(outbox, object.text, &link));
        STW_TRY(stw_fs_link(path.text, link.text));
    }
    stw_mirror *mirror = save->mirror;
    STW_TRY(mirror->store->operations->put(mirror->store, outbox));
    return rank > 0 ? stw_cache_keep(&mirror->cache, object.text, path.text) : NULL;
}

stw_status *stw_shards_send(const stw_group_save *save, int rank) {
    stw_path outbox;
    STW_TRY(stw_cache_new_path(&save->mirror->cache, &outbox));
    stw_status *status = put_part(save, rank, outbox.text);
    return stw_status_first(status, stw_fs_remove_tree(outbox.text));
}

/* ---- Rank 0 ---- */

static stw_status *list_folder(const stw_group_save *save, stw_objects *out) {
    stw_path folder;
    STW_TRY(stw_path_format(&folder, STW_GROUP_FOLDER_NAME, save->launch.text, save->number));
    *strrchr(folder.text, '/') = '\0';
    return stw_store_list(save->mirror->store, folder.text, out);
}

static stw_status *count_parts(const stw_group_save *save, const stw_objects *objects, int *out) {
    for (int rank = 0; rank < save->ranks; rank++) {
        bool is_whole = true;
        for (part_file file = DATA; file < FILES_IN_PART; file++) {
            stw_path object;
            STW_TRY(object_name(save, rank, file, &object));
            is_whole &= stw_objects_find(objects, object.text) != NULL;
        }
        *out += is_whole;
    }
    return NULL;
}

stw_status *stw_shards_count(const stw_group_save *save, int *out) {
    stw_objects objects = {0};
    *out = 0;
    stw_status *status = list_folder(save, &objects);
    if (!status) status = count_parts(save, &objects, out);
    stw_objects_free(&objects);
    return status;
}

static stw_status *list_small_files(const stw_group_save *save, stw_names *out) {
    for (int rank = 1; rank < save->ranks; rank++) {
        for (part_file file = INDEX; file < FILES_IN_PART; file++) {
            stw_path object;
            STW_TRY(object_name(save, rank, file, &object));
            STW_TRY(stw_names_add(out, object.text));
        }
    }
    return NULL;
}

static stw_status *move_small_files(const stw_group_save *save, int rank, const char *inbox) {
    for (part_file file = INDEX; file < FILES_IN_PART; file++) {
        stw_path object, from, to;
        STW_TRY(object_name(save, rank, file, &object));
        STW_TRY(stw_path_format(&from, "%s/%s", inbox, object.text));
        STW_TRY(local_path(save, rank, file, &to));
        STW_TRY(stw_fs_rename(from.text, to.text));
    }
    return NULL;
}

static stw_status *get_small_files(const stw_group_save *save) {
    stw_store *store = save->mirror->store;
    stw_path inbox;
    stw_names names = {0};
    STW_TRY(stw_cache_new_path(&save->mirror->cache, &inbox));
    stw_status *status = list_small_files(save, &names);
    if (!status) status = store->operations->get(store, &names, inbox.text);
    for (int rank = 1; !status && rank < save->ranks; rank++)
        status = move_small_files(save, rank, inbox.text);
    stw_names_free(&names);
    return stw_status_first(status, stw_fs_remove_tree(inbox.text));
}

static stw_status *add_shard(const stw_group_save *save, const stw_objects *objects, int rank) {
    stw_contents *contents = &save->mirror->contents;
    stw_path path, name;
    stw_content *content;
    STW_TRY(local_path(save, rank, DATA, &path));
    STW_TRY(object_name(save, rank, DATA, &name));
    const stw_object *object = stw_objects_find(objects, name.text);
    if (!object) return stw_status_format(STW_UNKNOWN, "'%s' has been deleted", name.text);
    STW_TRY(rank == 0 ? stw_contents_add_copy(contents, path.text, name.text, &content)
                      : stw_contents_add_placeholder(contents, path.text, name.text, object->size,
                                                     &content));
    content->awaits_index = true;
    return NULL;
}

stw_status *stw_shards_receive(const stw_group_save *save) {
    stw_contents *contents = &save->mirror->contents;
    stw_objects objects = {0};
    stw_status *status = get_small_files(save);
    if (!status) status = list_folder(save, &objects);
    pthread_mutex_lock(&contents->mutex);
    contents->group_saves = save->number;
    for (int rank = 0; !status && rank < save->ranks; rank++)
        status = add_shard(save, &objects, rank);
    pthread_mutex_unlock(&contents->mutex);
    stw_objects_free(&objects);
    return status;
}
