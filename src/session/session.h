/* Sessions stack: each wrapper adds one behaviour to the session inside it. A monitored session is
 *
 *     monitored > recoverable > coordinated > hooked > raw
 *
 * A wrapper starts with a stw_session, owns its inner one, and leaves NULL the methods that it only
 * passes on. */
#ifndef STW_SESSION_SESSION_H
#define STW_SESSION_SESSION_H

#include <stdatomic.h>

#include "checkpoint/checkpoint.h"
#include "lifecycle/retry.h"
#include "session/run.h"

typedef struct stw_session_vtable {
    /* `run` is prepared. Its names are for hooks to look at; its call is what gets executed. */
    stw_status *(*run)(stw_session *session, stw_run *run);
    /* Every begin_step gets an end_step, even after a failure. end_step takes the step's outcome,
     * and sets `again` if it recovered and the step has to be repeated. */
    stw_status *(*begin_step)(stw_session *session);
    stw_status *(*end_step)(stw_session *session, stw_status *outcome, bool *again);
    stw_status *(*report)(stw_session *session, const char *name, double value);
    stw_status *(*check_stop)(stw_session *session, bool *out_stop);
    stw_status *(*global_step)(stw_session *session, int64_t *out_step);
    void (*cancel)(stw_session *session);
    /* Takes and returns the outcome, while other threads can still run. Not passed on. */
    stw_status *(*before_close)(stw_session *session, stw_status *outcome);
    /* Called once. Takes the status that training ended with, and closes the inner session. */
    stw_status *(*close)(stw_session *session, stw_status *outcome);
    /* Frees what the wrapper added, but not the struct or the inner session. Not passed on. */
    void (*destroy)(stw_session *session);
} stw_session_vtable;

struct stw_session {
    const stw_session_vtable *vtable;
    stw_engine *engine;
    stw_session *inner;
    char *target;
    atomic_size_t references;
    _Atomic uint64_t runs; /* of a raw session, so far */
    atomic_bool closed;
    _Atomic int64_t heartbeats; /* of a raw session */
    bool is_raw;
    bool refuses_second_close;
    bool can_cancel;
    const struct stw_run_directory *restored_from; /* set in a raw session, if locked */
    stw_ending restored_ending;
    bool has_changed_model; /* since that checkpoint, with the user's consent */
};

/* Allocates a zeroed session of `size` bytes, with nothing inside it. */
STW_SHARED STW_MUST_USE stw_status *stw_session_allocate(const stw_session_vtable *vtable,
                                                         size_t size, stw_engine *engine,
                                                         const char *target, stw_session **out);

/* Puts a zeroed wrapper of `size` bytes around `*session`, which stays as it is after a failure. */
STW_SHARED STW_MUST_USE stw_status *stw_session_wrap(stw_session **session,
                                                     const stw_session_vtable *vtable, size_t size);

stw_session *stw_session_retain(stw_session *session);
void stw_session_release(stw_session *session);

/* The methods, each passed inwards to the first session that has it. */
STW_SHARED STW_MUST_USE stw_status *stw_session_execute(stw_session *session, stw_run *run);
STW_SHARED STW_MUST_USE stw_status *stw_session_begin_step(stw_session *session);
STW_SHARED STW_MUST_USE stw_status *stw_session_end_step(stw_session *session, stw_status *outcome,
                                                         bool *again);

/* Takes and returns `outcome`, and closes the session unless it is closed. */
STW_SHARED STW_MUST_USE stw_status *stw_session_close_with(stw_session *session,
                                                           stw_status *outcome);

/* Lends the ending of the checkpoint that `session` was restored from. Returns NULL unless that
 * checkpoint is in `directory`. */
const stw_ending *stw_session_restored_ending(stw_session *session,
                                              const struct stw_run_directory *directory);

/* Reads a step out of a fetched variable. */
STW_MUST_USE stw_status *stw_step_of(const stw_tensor *tensor, int64_t *out_step);

#endif
