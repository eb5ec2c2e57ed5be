/* A run: the feeds, fetches and targets of one call to a session. */
#ifndef STW_SESSION_RUN_H
#define STW_SESSION_RUN_H

#include <steward/sys/engine.h>

#include "base/memory.h"

struct stw_run {
    /* `call.bindings` and `names` are parallel arrays. Entries past `call.count` are left from
     * before a clear, so that adding the same names again needs no copy and no lookup. */
    stw_call call;
    char **names;
    size_t capacity;

    uint64_t engine_serial; /* of the engine that the endpoints belong to */
    stw_run_options options;
    stw_status *error;
};

/* Makes `run->call` ready for `engine`: drops old results, resolves new names, checks the feeds. */
STW_MUST_USE stw_status *stw_run_prepare(stw_run *run, const stw_engine *engine);

/* Frees a call's outputs and metadata. */
STW_SHARED void stw_call_drop_results(stw_call *call);

#endif
