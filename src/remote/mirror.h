/* A run in object storage, as a local run directory. The state file and the indexes are downloaded
 * at once. Each other file is a placeholder, which base/mount.h replaces when it is read. */
#ifndef STW_REMOTE_MIRROR_H
#define STW_REMOTE_MIRROR_H

#include "base/mount.h"
#include "remote/events.h"
#include "remote/fetch.h"
#include "remote/manifest.h"

typedef struct stw_mirror_options {
    stw_events_wanted events;
    bool ignores_kept; /* reads each shard from the store, even if the cache has it */
    bool is_uploaded;  /* for the one writer */
    int rank;
} stw_mirror_options;

#define STW_FOR_CHECKPOINTS ((stw_mirror_options){.events = STW_NO_EVENTS})

typedef struct stw_mirror {
    stw_url url;
    stw_mirror_options options;
    stw_store *store;
    stw_cache cache;
    stw_contents contents;
    stw_mount mount;
    stw_launch launch;        /* of the writer, once it has made its claim */
    stw_launch run;           /* the manifest's `run` */
    stw_names adopted;        /* the manifest's `adopted` */
    stw_names objects_at_top; /* the files of the adopted checkpoints */
    bool is_empty;

    pthread_mutex_t fetching; /* taken before the mutex of the contents */
    stw_fetcher fetcher;
} stw_mirror;

/* Gives an empty mirror. If the store cannot be used, it fails before it creates anything. */
STW_MUST_USE stw_status *stw_mirror_open(const char *url, stw_mirror_options options,
                                         stw_mirror **out);

/* Rebuilds the directory from what the store has now. */
STW_MUST_USE stw_status *stw_mirror_fill(stw_mirror *self);

/* For a reader. If `*path` is the URL of a run or of a checkpoint, this gives a filled mirror,
 * writes the matching local path into `storage`, and points `*path` at that. For any other path it
 * changes nothing, and gives NULL. */
STW_SHARED STW_MUST_USE stw_status *stw_mirror_for_reading(const char **path, stw_path *storage,
                                                           stw_mirror_options options,
                                                           stw_mirror **out);

/* Returns STW_NOT_FOUND if the store has nothing at the URL. */
STW_SHARED STW_MUST_USE stw_status *stw_mirror_check_exists(const stw_mirror *self);

/* `self` may be NULL. */
STW_SHARED void stw_mirror_close(stw_mirror *self);

#endif
