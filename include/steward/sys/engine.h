/* For implementers of engines. Programs that only train do not need this header. */
#ifndef STEWARD_SYS_ENGINE_H
#define STEWARD_SYS_ENGINE_H

#include <steward/bundle.h>
#include <steward/saver.h>

STW_BEGIN_DECLS

/* ---- Running ---- */

/* What a name stands for. The engine owns it for as long as the engine lives, and gives the same
 * pointer for every spelling of one tensor. An engine may put it at the start of a larger
 * struct. */
typedef stw_tensor_info stw_endpoint;

/* One for each call of <steward/run.h> that adds a name. */
typedef enum stw_role {
    STW_ROLE_FEED,
    STW_ROLE_ASSIGN,
    STW_ROLE_TARGET,
    STW_ROLE_FETCH,
    STW_ROLE_FETCH_LAST,
    STW_ROLE_FETCH_IF_FED,
    STW_ROLE_FETCH_IF_COMPUTED,
} stw_role;

typedef struct stw_binding {
    const stw_endpoint *endpoint;
    stw_role role;
    const stw_tensor *input; /* of a feed or an assignment; its type and shape are checked */
    stw_tensor *output;      /* the session sets it for a fetch, and the caller then owns it */
} stw_binding;

/* A run with its names resolved. A tensor may be fetched more than once. */
typedef struct stw_call {
    stw_binding *bindings;
    size_t count;
    const stw_run_options *options; /* or NULL */
    void *metadata;                 /* the session may set it, from malloc(); the caller frees it */
    size_t metadata_size;
    bool rewound;
} stw_call;

/* Every method but `destroy` is thread-safe. */
typedef struct stw_raw_session_vtable {
    size_t struct_size;
    void (*destroy)(void *self);
    /* Keeps no pointer into an input, and gives outputs that later runs do not change. */
    stw_status *(*run)(void *self, stw_call *call);
    /* Cancels blocked runs and refuses later ones. May be called more than once. NULL for a session
     * whose steps cannot be cancelled. */
    stw_status *(*close)(void *self);
} stw_raw_session_vtable;

/* Wraps an engine's session, for the caller to own. It takes `self`, even on failure, and borrows
 * `vtable` forever, so make it static. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_raw_session_create(stw_engine *engine, const char *target,
                                                        const stw_raw_session_vtable *vtable,
                                                        void *self, stw_session **out);

/* Lends the `self` of a raw session, or NULL if it has another vtable. Thread-safe. */
STW_API void *stw_raw_session_self(stw_session *session, const stw_raw_session_vtable *vtable);

/* ---- Saving ---- */

typedef struct stw_store_options {
    const char *const *variables; /* NULL for the model's whole state */
    const char *const *keys;      /* their names in the checkpoint; NULL for the usual ones */
    size_t count;
    bool reshape;
    bool sharded;
    bool restore_sequentially;
} stw_store_options;

/* A store moves some of a session's state to and from a tensor bundle. Steward does the rest:
 * syncing, committing, checking and retention. One thread at a time uses it. */
typedef struct stw_store_vtable {
    size_t struct_size;
    void (*destroy)(void *self);
    /* Lends entry `index` of what a restore reads, named by key, or NULL past the last. Steward
     * checks a checkpoint against the entries first. A store with none is empty. */
    const stw_tensor_info *(*entry)(void *self, size_t index);
    /* Writes a bundle, and need not sync it. The directory exists; `prefix` is literal. A store
     * with `read_entry` needs none. */
    stw_status *(*save)(void *self, stw_session *session, const char *prefix);
    /* Verifies what it reads. Damage, truncation included, is STW_DATA_LOSS. */
    stw_status *(*restore)(void *self, stw_session *session, const char *prefix);
    /* Optional. Copies the state, and lends a tensor for each entry until the next snapshot, so
     * that another thread can write them. Leaves `*out` NULL for a save that training waits for, as
     * it must for a state of more than `limit` bytes. */
    stw_status *(*snapshot)(void *self, stw_session *session, size_t limit,
                            const stw_tensor *const **out);
    /* Optional. Announces that a snapshot will be requested later, so that the store can prepare
     * its memory meanwhile. */
    stw_status *(*expect_snapshot)(void *self, stw_session *session, size_t limit);
    /* Optional, for a snapshot that returns before its copy is done. Waits for that, on the thread
     * that will write it. */
    stw_status *(*await_snapshot)(void *self);
    /* Optional. Gives a MetaGraphDef with this store as its saver, from malloc(). */
    stw_status *(*meta_graph)(void *self, void **out, size_t *out_size);
    /* Optional, in place of `save`. Gives the value of entry `index`, for Steward to write and then
     * destroy. It may be a view of the state. */
    stw_status *(*read_entry)(void *self, stw_session *session, size_t index, stw_tensor **out);
} stw_store_vtable;

/* ---- The engine ---- */

/* Ops that an engine builds when a graph has none. The subject is NULL except for the queue's. */
typedef enum stw_default_op {
    STW_OP_INIT,                 /* initialises the global variables */
    STW_OP_LOCAL_INIT,           /* initialises the local variables and the tables */
    STW_OP_READY,                /* the names of all uninitialised variables */
    STW_OP_READY_FOR_LOCAL_INIT, /* the names of the uninitialised global ones */
    STW_OP_SUMMARY,              /* merges the summaries */
    STW_OP_CLOSE_QUEUE,
    STW_OP_CANCEL_QUEUE,
} stw_default_op;

/* A checkpoint that is to become a session's whole state. */
typedef struct stw_restore {
    stw_session *session;
    const char *prefix;
    bool is_resume; /* the program named a run directory, and not this one checkpoint */
    /* Checks the checkpoint against the store's entries, and loads each from its own key. */
    stw_status *(*by_keys)(const struct stw_restore *restore);
    const stw_bundle *bundle; /* the checkpoint, open */
    bool *may_drop; /* set by the engine if the user allows dropping what the model lacks */
} stw_restore;

/* Every method but `destroy` is thread-safe, and works on a finalized graph too. */
typedef struct stw_engine_vtable {
    size_t struct_size;
    void (*destroy)(void *self);
    stw_status *(*resolve)(void *self, const char *name, stw_role role, const stw_endpoint **out);
    const stw_variable *(*variable)(void *self, size_t index);
    stw_status *(*create_session)(void *self, stw_engine *engine, const stw_session_config *config,
                                  stw_session **out);
    stw_status *(*create_store)(void *self, const stw_store_options *options,
                                const stw_store_vtable **out_vtable, void **out_self);
    /* Lends the op's name for the engine's life, or gives NULL if there is nothing to do. */
    stw_status *(*default_op)(void *self, stw_default_op op, const char *subject,
                              const char **out_name);
    /* Optional. Gives a GraphDef with shapes, from malloc(). */
    stw_status *(*graph)(void *self, void **out, size_t *out_size);
    /* Optional. Whether an op fills or closes a queue, which is no part of a step. */
    bool (*feeds_queue)(void *self, const stw_endpoint *op);
    /* Optional. Lends bytes, of up to 1 MiB, that go into each checkpoint of the whole state. */
    stw_status *(*record)(void *self, stw_bytes *out);
    /* Optional. Refuses the checkpoint, calls `by_keys`, or loads the variables another way. */
    stw_status *(*restore)(void *self, const stw_restore *restore);
    /* Optional. Does a warm start from the checkpoint `prefix` if the engine knows its variables
     * by more than their keys, and otherwise leaves `out_is_done` false. */
    stw_status *(*warm_start)(void *self, stw_session *session, const char *prefix,
                              const stw_warm_start *options, bool *out_is_done);
} stw_engine_vtable;

/* Makes an engine that the caller owns. It takes `self`, even on failure, and borrows `vtable`
 * forever, so make it static. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_engine_create(const stw_engine_vtable *vtable, void *self,
                                                   stw_engine **out);

/* Lends the engine's `self`, or NULL if it has another vtable. Thread-safe. */
STW_API void *stw_engine_self(const stw_engine *engine, const stw_engine_vtable *vtable);

/* Lends the name of collection `index`, or NULL past the last. Thread-safe once the engine is set
 * up. */
STW_API const char *stw_engine_collection_name(const stw_engine *engine, size_t index);

/* Fails if the graph is finalized; `change` says what was tried. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_engine_check_open(const stw_engine *engine,
                                                       const char *change);

STW_END_DECLS

#endif
