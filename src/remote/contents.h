/* Tracks the content of each file in a cached run directory, and which objects in the store have
 * the same bytes. A content that is not downloaded has a placeholder: a sparse file of its size.
 *
 * A save renames files, links them and deletes them, but never changes one. So a file is known by
 * its inode, whatever its name. A link in work/ keeps that inode from being used again, and keeps
 * the bytes for an upload after retention has deleted the file.
 *
 * The caller holds the `mutex` for each call, and for each use of a content's fields. */
#ifndef STW_REMOTE_CONTENTS_H
#define STW_REMOTE_CONTENTS_H

#include <pthread.h>

#include "base/map.h"
#include "remote/cache.h"

/* A file under work/, or none if `inode` is 0. */
typedef struct stw_pinned_file {
    ino_t inode;
    char *path;
} stw_pinned_file;

typedef struct stw_content {
    uint64_t size;
    stw_pinned_file copy, placeholder;
    stw_names objects; /* the objects in the store that have these bytes */
    bool is_committed; /* a manifest names it, so its local copy may be deleted */
    /* A rank has uploaded this shard into a folder whose checkpoint has no index yet. */
    bool awaits_index;
    int users;
} stw_content;

typedef struct stw_contents {
    pthread_mutex_t mutex;
    stw_cache *cache;
    STW_ARRAY(stw_content *) all;
    stw_map by_inode;
    unsigned group_saves; /* the number of the latest group save whose shards have all arrived */
} stw_contents;

/* Gives the content of the file at `path`, or NULL if it is not known. */
STW_MUST_USE stw_status *stw_contents_find(const stw_contents *self, const char *path,
                                           stw_content **out, bool *out_is_placeholder);

/* Both add a content that has no users, and that the store has as `object` unless that is NULL.
 * stw_contents_add_copy() takes the file at `path`, and stw_contents_add_placeholder() makes a
 * placeholder there. */
STW_MUST_USE stw_status *stw_contents_add_copy(stw_contents *self, const char *path,
                                               const char *object, stw_content **out);
STW_MUST_USE stw_status *stw_contents_add_placeholder(stw_contents *self, const char *path,
                                                      const char *object, uint64_t size,
                                                      stw_content **out);

/* Takes the file at `path` as the copy of a content that has none. */
STW_MUST_USE stw_status *stw_contents_pin_copy(stw_contents *self, stw_content *content,
                                               const char *path);

/* Replaces the file at `path` with the content's copy, or with its placeholder. */
STW_MUST_USE stw_status *stw_contents_link_at(stw_contents *self, stw_content *content,
                                              const char *path, bool as_placeholder);

/* Deletes the content's local copy. No name in the run directory may still refer to that. */
STW_MUST_USE stw_status *stw_contents_drop_copy(stw_contents *self, stw_content *content);

/* Forgets the contents that have no users and no link outside work/. */
void stw_contents_sweep(stw_contents *self);
/* Forgets all contents. */
void stw_contents_clear(stw_contents *self);

#endif
