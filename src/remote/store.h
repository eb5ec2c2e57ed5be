/* One folder of an object store.
 *
 * Failure model. An object appears whole or not at all, and a listing that begins after a write has
 * returned shows it. Nothing more is assumed: there is no conditional write and no rename, and a
 * listing is no snapshot. A call that fails may have done any part of its work, or may yet do it.
 *
 * Objects are named by their path in the folder. Every call is thread-safe. An error is STW_UNKNOWN
 * unless its call says otherwise, since it may be temporary. Its message names the URL and the
 * cause. */
#ifndef STW_REMOTE_STORE_H
#define STW_REMOTE_STORE_H

#include <stdatomic.h>

#include "base/memory.h"
#include "remote/url.h"

typedef struct stw_object {
    char *name;
    uint64_t size;
} stw_object;

/* Owns its names. It starts as {0}. */
typedef STW_ARRAY(stw_object) stw_objects;

STW_MUST_USE stw_status *stw_objects_add(stw_objects *objects, const char *name, uint64_t size);
void stw_objects_sort(stw_objects *objects);
/* In a sorted list. NULL if it is not there. */
const stw_object *stw_objects_find(const stw_objects *objects, const char *name);
void stw_objects_free(stw_objects *objects);

typedef struct stw_store stw_store;

typedef struct stw_store_operations {
    /* Appends all objects under `folder`, which is "" for the whole, with their full names and in
     * any order. A folder that does not exist has none. */
    stw_status *(*list)(stw_store *store, const char *folder, stw_objects *out);

    /* For one small object. `read` appends, and may give no bytes for one that does not exist. */
    stw_status *(*read)(stw_store *store, const char *name, stw_buffer *out);
    stw_status *(*write)(stw_store *store, const char *name, stw_bytes bytes);

    /* Uploads each file under the absolute path `directory`, by its path there. */
    stw_status *(*put)(stw_store *store, const char *directory);

    /* Downloads objects into `directory`, and creates the folders that it needs. It skips an object
     * that does not exist. It verifies no checksum: the caller does, and can fall back. */
    stw_status *(*get)(stw_store *store, const stw_names *names, const char *directory);

    /* Within the store. If `from` does not exist, it does nothing or gives STW_NOT_FOUND. */
    stw_status *(*copy)(stw_store *store, const char *from, const char *to);

    /* Skips an object that does not exist. */
    stw_status *(*remove)(stw_store *store, const stw_names *names);

    /* Aborts the multipart uploads that killed processes have left under `folder`. No listing shows
     * those. */
    stw_status *(*abort_incomplete)(stw_store *store, const char *folder);

    void (*close)(stw_store *store);
} stw_store_operations;

struct stw_store {
    const stw_store_operations *operations;
    atomic_bool is_cancelled; /* once it is set, calls end at once with STW_CANCELLED */
};

/* The longest that opening takes. */
enum { STW_STORE_OPEN_SECS = 30 };

/* Fails unless the bucket exists and the folder can be listed. It creates nothing.
 * STW_FAILED_PRECONDITION if rclone is missing, or Azure's account is. */
STW_MUST_USE stw_status *stw_store_open(const stw_url *url, stw_store **out);

/* `store` may be NULL. */
void stw_store_close(stw_store *store);

/* The operation `list`, sorted. Free `out` whether this fails or not. */
STW_MUST_USE stw_status *stw_store_list(stw_store *store, const char *folder, stw_objects *out);

/* Replaces rclone for the process, for tests. NULL brings it back. */
typedef stw_status *stw_store_open_fn(const stw_url *url, stw_store **out);
void stw_store_replace(stw_store_open_fn *open);

#endif
