/* What the files of a cached run directory hold, and where the store has the same bytes.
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
    stw_names objects; /* that have these bytes */
    bool is_committed; /* so its copy may go */
    bool awaits_index; /* a rank has sent it to a folder where its checkpoint is yet to be made */
    int users;
} stw_content;

typedef struct stw_contents {
    pthread_mutex_t mutex;
    stw_cache *cache;
    STW_ARRAY(stw_content *) all;
    stw_map by_inode;
    unsigned group_saves; /* the latest whose shards have all been received */
} stw_contents;

/* Gives the content of the file at `path`, or NULL if it is not known. */
STW_MUST_USE stw_status *stw_contents_find(const stw_contents *self, const char *path,
                                           stw_content **out, bool *out_is_placeholder);

/* Each adds a content with no users, and with `object` unless that is NULL. The first is of the
 * file at `path`, and the second makes a placeholder there. */
STW_MUST_USE stw_status *stw_contents_add_copy(stw_contents *self, const char *path,
                                               const char *object, stw_content **out);
STW_MUST_USE stw_status *stw_contents_add_placeholder(stw_contents *self, const char *path,
                                                      const char *object, uint64_t size,
                                                      stw_content **out);

/* Takes the file at `path` as the copy of a content that has none. */
STW_MUST_USE stw_status *stw_contents_pin_copy(stw_contents *self, stw_content *content,
                                               const char *path);

/* Replaces the file at `path` with the content's copy, or with its placeholder. */
STW_MUST_USE stw_status *stw_contents_show(stw_contents *self, stw_content *content,
                                           const char *path, bool as_placeholder);

/* Frees the room of its copy, once no name in the run directory has that. */
STW_MUST_USE stw_status *stw_contents_drop_copy(stw_contents *self, stw_content *content);

/* Forgets those that have no users and no other name, or else all. */
void stw_contents_sweep(stw_contents *self);
void stw_contents_clear(stw_contents *self);

#endif
