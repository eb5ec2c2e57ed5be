#ifndef STW_SESSION_SAVER_H
#define STW_SESSION_SAVER_H

#include <pthread.h>
#include <stdatomic.h>

#include <steward/saver.h>
#include <steward/sys/engine.h>

#include "checkpoint/checkpointer.h"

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

/* stw_engine_add_saver(), on a finalized graph too. */
STW_MUST_USE stw_status *stw_saver_build_in(stw_engine *engine, const stw_saver_options *options);

/* Appends the MetaGraphDef, if the engine has such a thing. */
STW_MUST_USE stw_status *stw_saver_meta_graph(stw_saver *saver, stw_buffer *out);

STW_MUST_USE stw_status *stw_saver_expect_snapshot(stw_saver *saver, stw_session *raw,
                                                   size_t limit);

/* The saver's own retention. */
stw_retention stw_saver_retention(const stw_saver *saver);

/* What to capture. A capture borrows it. */
typedef struct stw_saver_source {
    stw_saver *saver;
    stw_session *session;
    bool with_meta_graph;
} stw_saver_source;

/* Copies a state of up to `copy_limit` bytes if the store can. Free `out` either way. */
STW_MUST_USE stw_status *stw_saver_capture(stw_saver_source *source, size_t copy_limit,
                                           stw_capture *out);

#endif
