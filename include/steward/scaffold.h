/* A scaffold names the ops and objects that initialise, check and save a model. Leave a piece NULL
 * for its default, or set it to STW_NONE to go without.
 *
 * A call that is given a scaffold copies the struct, but borrows what it points to until the
 * session is closed, since a recovery needs the pieces again. */
#ifndef STEWARD_SCAFFOLD_H
#define STEWARD_SCAFFOLD_H

#include <steward/saver.h>

STW_BEGIN_DECLS

typedef struct stw_scaffold {
    size_t struct_size;

    /* Run in this order, when there is no checkpoint to restore. */
    const char *init_op;
    const stw_run *init_feeds; /* only its feeds and options are used */
    const stw_warm_start *warm_start;
    stw_status *(*init_fn)(void *user, stw_session *session);
    void *user;

    /* Run for every new session. A ready op returns the names of the uninitialised variables. */
    const char *ready_for_local_init_op;
    const char *local_init_op;
    const stw_run *local_init_feeds;
    const char *ready_op;

    const char *summary_op;
    stw_saver *saver;
    bool no_saver;
} stw_scaffold;

#define STW_SCAFFOLD_INIT STW_INIT_EMPTY(stw_scaffold)

/* Fills the caller's `scaffold`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_scaffold_init(stw_scaffold *scaffold, size_t size);

/* Fills each unset piece from the engine's collection of that name, or else builds the default and
 * records it there, and then closes the graph to changes. The engine lends the pieces. Supervised
 * sessions do this to their own copy. Part of setting the engine up; it may be repeated. */
STW_API STW_MUST_USE stw_status *stw_scaffold_finalize(stw_scaffold *scaffold, stw_engine *engine);

STW_END_DECLS

#endif
