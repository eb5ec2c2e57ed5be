#ifndef STW_SESSION_SAVER_H
#define STW_SESSION_SAVER_H

#include <pthread.h>
#include <stdatomic.h>

#include <steward/saver.h>
#include <steward/sys/engine.h>

#include "checkpoint/run_directory.h"

struct stw_saver {
    stw_engine *engine;
    stw_saver_options options; /* without the lists */
    bool has_whole_state;
    double created;
    bool is_empty;
    size_t size; /* of the entries, as far as their shapes are known */

    pthread_mutex_t mutex; /* guards the store and the lists below */
    stw_store_vtable vtable;
    void *store;
    stw_bytes meta_graph; /* kept once the graph is final */
    stw_names adopted;    /* absolute prefixes */
    atomic_bool snapshot_in_use;
};

/* Without a reference to the engine: for the engine's own savers, and those of one call. */
STW_MUST_USE stw_status *stw_saver_build(stw_engine *engine, const stw_saver_options *options,
                                         stw_saver **out);
void stw_saver_free(stw_saver *saver);

/* Appends the MetaGraphDef, if the engine has such a thing. */
STW_MUST_USE stw_status *stw_saver_meta_graph(stw_saver *saver, stw_buffer *out);

STW_MUST_USE stw_status *stw_saver_expect_snapshot(stw_saver *saver, stw_session *raw,
                                                   size_t limit);

/* A save, with all that it borrows. It must stay where it is until it is released. */
typedef struct stw_save_job {
    stw_save save;
    stw_path name;
    stw_buffer tracked_state;
    stw_buffer meta_graph;
    stw_saver *saver;
    stw_session *session;
    const stw_tensor *const *snapshot; /* if set, the session is free to go on */
    stw_names nan_entries;             /* where Steward writes the bundle */
    struct stw_event_logs *events;     /* to sync before the commit, or NULL */
} stw_save_job;

/* Captures the state between two steps. Release `job` whether this fails or not. */
STW_MUST_USE stw_status *stw_save_job_prepare(stw_save_job *job, stw_saver *saver,
                                              stw_session *session, const char *basename,
                                              int64_t step, const stw_save_options *options);
STW_MUST_USE stw_status *stw_save_job_try_snapshot(stw_save_job *job, size_t limit);
void stw_save_job_release(stw_save_job *job);

#endif
