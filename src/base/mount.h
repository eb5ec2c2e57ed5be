/* The URLs that this process has open, each with the local directory that caches it. Code below
 * remote/ sees only that directory, where a file that is not downloaded yet is a placeholder: a
 * sparse file of the same size. Thread-safe, but a mount must outlast the use of its files. */
#ifndef STW_BASE_MOUNT_H
#define STW_BASE_MOUNT_H

#include <sys/queue.h>

#include "base/memory.h"
#include "base/path.h"

typedef struct stw_mount {
    const char *url;
    const char *directory;
    bool is_uploaded; /* files written to `directory` are uploaded to `url` */
    bool (*is_placeholder)(void *user, const char *path);
    stw_status *(*fetch)(void *user, const stw_names *paths);
    void *user;
    LIST_ENTRY(stw_mount) link;
} stw_mount;

/* Borrows `mount` until it is removed. Removing one that was not added does nothing. */
void stw_mount_add(stw_mount *mount);
void stw_mount_remove(stw_mount *mount);

/* For a path that is about to be written. If `path` is a URL inside a mount with `is_uploaded`,
 * points it at the matching path in the cache, held in `storage`. */
STW_MUST_USE stw_status *stw_mount_resolve(const char **path, stw_path *storage);

bool stw_mount_is_placeholder(const char *path);

/* Puts the real files in place of any placeholders among `paths`, which are in one mount. */
STW_MUST_USE stw_status *stw_mount_fetch(const stw_names *paths);

/* Returns a copy of `text`, from malloc(), with each cache path replaced by its URL. Returns NULL
 * if the text has no such path, or there is no memory. */
STW_SHARED char *stw_mount_show_urls(const char *text);

#endif
