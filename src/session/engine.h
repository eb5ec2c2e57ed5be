/* The part of an engine that is the same for every runtime. */
#ifndef STW_SESSION_ENGINE_H
#define STW_SESSION_ENGINE_H

#include <stdatomic.h>

#include <steward/queue_runner.h>
#include <steward/sys/engine.h>

#include "checkpoint/claims.h"
#include "state/state.h"

typedef struct stw_collection {
    char *name;
    stw_names entries;
} stw_collection;

struct stw_engine {
    stw_engine_vtable vtable;
    const stw_engine_vtable *kind; /* the implementer's own table, as an identity */
    void *self;
    atomic_size_t references;
    uint64_t serial; /* unlike the address, never used again */

    atomic_bool finalized;
    STW_ARRAY(stw_collection) collections;
    STW_ARRAY(stw_queue_runner *) queue_runners;
    STW_ARRAY(stw_saver *) savers;
    void (*free_queue_runner)(stw_queue_runner *runner); /* set by whoever adds one */
    void (*free_saver)(stw_saver *saver);

    stw_state *state;   /* tracked state that is outside the model */
    stw_claims *claims; /* its own, or a loop's */
    stw_claims own_claims;
    int64_t resume_before_step; /* during a rollback, as in stw_search */

    /* The command sets these before it creates a session. */
    struct {
        stw_status *(*call)(void *user, stw_session *raw); /* optional; it may assign variables */
        void *user;
    } before_save;
    struct {
        int64_t reach;    /* as in stw_retention; 0 lets stw_retry choose the checkpoint */
        int64_t earliest; /* as in stw_retention; updated after each restore */
        int64_t target; /* a rollback restores this step or an earlier one; updated in each step */
    } rollback;

    bool counts_steps;
    _Atomic int64_t counted_steps;
    const char *shared_step;  /* a cluster's step variable, which takes over; or NULL */
    const int64_t *own_steps; /* in a cluster, the steps that this task has taken; or NULL */
};

stw_engine *stw_engine_retain(stw_engine *engine);

STW_MUST_USE stw_status *stw_engine_resolve(const stw_engine *engine, const char *name,
                                            stw_role role, const stw_endpoint **out);

STW_MUST_USE stw_status *stw_engine_default_op(const stw_engine *engine, stw_default_op op,
                                               const char *subject, const char **out_name);

/* Like stw_engine_add_to_collection(), but works on a finalized graph too. */
STW_MUST_USE stw_status *stw_engine_collect(stw_engine *engine, const char *collection,
                                            const char *name);

/* Returns the variable that sessions read the step from, or NULL if there is none or Steward counts
 * the steps. */
const char *stw_engine_step_variable(const stw_engine *engine);

/* Whether there is a step variable, or Steward counts. */
bool stw_engine_has_step(const stw_engine *engine);

/* Fails if the engine has no step. `user` names the feature that needs one, for the message. */
STW_MUST_USE stw_status *stw_engine_require_step(const stw_engine *engine, const char *user);

#endif
