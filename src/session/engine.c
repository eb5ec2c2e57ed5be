#include "session/engine.h"

#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/options.h"

stw_status *stw_engine_create(const stw_engine_vtable *vtable, void *self, stw_engine **out) {
    static _Atomic uint64_t last_serial;
    *out = NULL;
    stw_engine *engine = calloc(1, sizeof *engine);
    stw_status *status = engine ? STW_READ_OPTIONS(&engine->vtable, vtable) : stw_out_of_memory();
    if (!status) status = stw_state_create(&engine->state);
    if (status) {
        vtable->destroy(self);
        free(engine);
        return status;
    }
    engine->kind = vtable;
    engine->self = self;
    engine->references = 1;
    engine->serial = ++last_serial;
    engine->own_claims = (stw_claims)STW_CLAIMS_INIT;
    engine->claims = &engine->own_claims;
    *out = engine;
    return NULL;
}

stw_engine *stw_engine_retain(stw_engine *engine) {
    engine->references++;
    return engine;
}

void stw_engine_destroy(stw_engine *engine) {
    if (!engine || --engine->references > 0) return;
    for (size_t i = 0; i < engine->queue_runners.count; i++)
        engine->free_queue_runner(engine->queue_runners.items[i]);
    for (size_t i = 0; i < engine->savers.count; i++) engine->free_saver(engine->savers.items[i]);
    for (size_t i = 0; i < engine->collections.count; i++) {
        free(engine->collections.items[i].name);
        stw_names_free(&engine->collections.items[i].entries);
    }
    free(engine->savers.items);
    free(engine->queue_runners.items);
    free(engine->collections.items);
    free(engine->own_claims.held.items);
    stw_state_release(engine->state);
    engine->vtable.destroy(engine->self);
    free(engine);
}

void *stw_engine_self(const stw_engine *engine, const stw_engine_vtable *vtable) {
    return engine->kind == vtable ? engine->self : NULL;
}

/* ---- Names ---- */

stw_status *stw_engine_resolve(const stw_engine *engine, const char *name, stw_role role,
                               const stw_endpoint **out) {
    *out = NULL;
    if (!stw_is_given(name))
        return stw_status_format(STW_INVALID_ARGUMENT, "a tensor's or an op's name is empty");
    return engine->vtable.resolve(engine->self, name, role, out);
}

stw_status *stw_engine_describe(const stw_engine *engine, const char *name,
                                const stw_tensor_info **out) {
    stw_status *status = stw_engine_resolve(engine, name, STW_ROLE_FETCH, out);
    if (!status) return NULL;
    stw_status *as_input = stw_engine_resolve(engine, name, STW_ROLE_FEED, out);
    if (as_input) return stw_status_first(status, as_input);
    stw_status_free(status);
    return NULL;
}

const stw_variable *stw_engine_variable(const stw_engine *engine, size_t index) {
    return engine->vtable.variable(engine->self, index);
}

stw_status *stw_engine_default_op(const stw_engine *engine, stw_default_op op, const char *subject,
                                  const char **out_name) {
    *out_name = NULL;
    return engine->vtable.default_op(engine->self, op, subject, out_name);
}

/* ---- Collections ---- */

static stw_collection *find_collection(const stw_engine *engine, const char *name) {
    for (size_t i = 0; i < engine->collections.count; i++)
        if (strcmp(engine->collections.items[i].name, name) == 0)
            return &engine->collections.items[i];
    return NULL;
}

const char *stw_engine_collection(const stw_engine *engine, const char *collection, size_t index) {
    const stw_collection *found = find_collection(engine, collection);
    return found && index < found->entries.count ? found->entries.items[index] : NULL;
}

const char *stw_engine_collection_name(const stw_engine *engine, size_t index) {
    return index < engine->collections.count ? engine->collections.items[index].name : NULL;
}

stw_status *stw_engine_collect(stw_engine *engine, const char *collection, const char *name) {
    stw_collection *found = find_collection(engine, collection);
    if (!found) {
        STW_TRY(STW_RESERVE(&engine->collections, 1));
        found = &engine->collections.items[engine->collections.count];
        STW_TRY(stw_copy_text(collection, &found->name));
        engine->collections.count++;
    }
    return stw_names_add(&found->entries, name);
}

stw_status *stw_engine_add_to_collection(stw_engine *engine, const char *collection,
                                         const char *name) {
    if (!stw_is_given(collection) || !stw_is_given(name))
        return stw_status_format(STW_INVALID_ARGUMENT, "a collection and its entries need names");
    STW_TRY(stw_engine_check_open(engine, "add to a collection"));
    return stw_engine_collect(engine, collection, name);
}

bool stw_engine_is_finalized(const stw_engine *engine) {
    return engine->finalized;
}

stw_status *stw_engine_check_open(const stw_engine *engine, const char *change) {
    if (!engine->finalized) return NULL;
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "Graph is finalized, so it is too late to %s: do that before the "
                             "session is created, or in a hook's begin",
                             change);
}

/* ---- Well-known tensors ---- */

/* Returns the only entry of `collection`, or else `name`. Sets `out_dtype` if that tensor
 * exists. */
static const char *find_by_convention(const stw_engine *engine, const char *collection,
                                      const char *name, stw_role role, stw_dtype *out_dtype) {
    const char *entry = stw_engine_collection(engine, collection, 0);
    if (entry && !stw_engine_collection(engine, collection, 1)) name = entry;

    const stw_endpoint *endpoint;
    stw_status_free(stw_engine_resolve(engine, name, role, &endpoint));
    if (endpoint) *out_dtype = endpoint->dtype;
    return name;
}

const char *stw_engine_global_step(const stw_engine *engine) {
    if (stw_engine_collection(engine, STW_GLOBAL_STEP, 1)) return NULL; /* as in TensorFlow */
    stw_dtype dtype = STW_NO_DTYPE;
    const char *name =
        find_by_convention(engine, STW_GLOBAL_STEP, "global_step", STW_ROLE_FETCH_LAST, &dtype);
    return dtype == STW_INT64 || dtype == STW_INT32 ? name : NULL;
}

const char *stw_engine_default_loss(const stw_engine *engine) {
    stw_dtype dtype = STW_NO_DTYPE;
    const char *name = find_by_convention(engine, STW_LOSSES, "loss", STW_ROLE_FETCH, &dtype);
    return stw_dtype_is_floating(dtype) ? name : NULL;
}

void stw_engine_count_steps(stw_engine *engine) {
    engine->counts_steps = true;
}

const char *stw_engine_step_variable(const stw_engine *engine) {
    if (engine->counts_steps) return NULL;
    return engine->shared_step ? engine->shared_step : stw_engine_global_step(engine);
}

bool stw_engine_has_step(const stw_engine *engine) {
    return engine->counts_steps || stw_engine_step_variable(engine);
}

stw_status *stw_engine_require_step(const stw_engine *engine, const char *user) {
    if (stw_engine_has_step(engine)) return NULL;
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "Global step should be created to use %s: give the model an integer "
                             "variable called global_step, or call stw_engine_count_steps()",
                             user);
}

/* ---- Tracked state ---- */

stw_status *stw_engine_track(stw_engine *engine, const char *name, void *data, size_t size,
                             bool optional) {
    return stw_state_track_in_note(engine->state, name, data, size, optional);
}

void stw_engine_untrack(stw_engine *engine, const char *name) {
    stw_state_untrack_in_note(engine->state, name);
}

stw_status *stw_engine_drop(stw_engine *engine, const char *name) {
    return stw_state_drop(engine->state, name);
}
