/* A saver: a list of an engine's variables, and the store that saves and restores them. */
#ifndef STW_SESSION_SAVER_H
#define STW_SESSION_SAVER_H

#include <pthread.h>
#include <stdatomic.h>

#include <steward/saver.h>
#include <steward/sys/engine.h>

#include "checkpoint/checkpointer.h"

struct stw_saver {
    stw_engine *engine;
    stw_saver_options options; /* with `variables` and `keys` cleared */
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

/* Builds a saver that holds no reference to the engine: for the engine's own savers, and for
 * temporary ones. */
STW_MUST_USE stw_status *stw_saver_build(stw_engine *engine, const stw_saver_options *options,
                                         stw_saver **out);
void stw_saver_free(stw_saver *saver);

/* Like stw_engine_add_saver(), but works on a finalized graph too. */
STW_MUST_USE stw_status *stw_saver_build_in(stw_engine *engine, const stw_saver_options *options);

/* Appends the MetaGraphDef, if the engine has such a thing. */
STW_MUST_USE stw_status *stw_saver_meta_graph(stw_saver *saver, stw_buffer *out);

/* Lets the store prepare memory for a snapshot of up to `limit` bytes. */
STW_MUST_USE stw_status *stw_saver_expect_snapshot(stw_saver *saver, stw_session *raw,
                                                   size_t limit);

/* Returns the retention that the saver's options ask for. */
stw_retention stw_saver_retention(const stw_saver *saver);

/* What to capture. A capture borrows it. */
typedef struct stw_saver_source {
    stw_saver *saver;
    stw_session *session;
    bool with_meta_graph;
} stw_saver_source;

/* Captures the saver's state. It is copied if the store supports that and it fits in `copy_limit`
 * bytes. Free `out` whether this fails or not. */
STW_MUST_USE stw_status *stw_saver_capture(stw_saver_source *source, size_t copy_limit,
                                           stw_capture *out);

#endif
