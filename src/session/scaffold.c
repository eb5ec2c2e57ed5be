#include "session/scaffold.h"

#include <string.h>

#include "base/options.h"
#include "session/engine.h"
#include "session/saver.h"

STW_DEFINE_INIT(stw_scaffold, STW_SCAFFOLD_INIT)

static stw_status *ambiguous(const char *collection) {
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "More than one item in the collection '%s': name the one to use in "
                             "the scaffold",
                             collection);
}

static stw_status *fill_op(stw_engine *engine, const char **piece, const char *collection,
                           stw_default_op op, bool lenient) {
    if (*piece) return NULL;
    if (!lenient && stw_engine_collection(engine, collection, 1)) return ambiguous(collection);
    *piece = stw_engine_collection(engine, collection, 0);
    if (*piece || (lenient && op == STW_OP_READY_FOR_LOCAL_INIT)) return NULL;
    STW_TRY(stw_engine_default_op(engine, op, NULL, piece));
    if (!*piece) return NULL;
    STW_TRY(stw_engine_collect(engine, collection, *piece));
    *piece = stw_engine_collection(engine, collection, 0);
    return NULL;
}

static stw_status *fill_saver(stw_engine *engine, stw_scaffold *scaffold, bool lenient) {
    if (scaffold->no_saver) scaffold->saver = NULL;
    if (scaffold->no_saver || scaffold->saver) return NULL;
    if (!lenient && engine->savers.count > 1) return ambiguous("savers");
    if (engine->savers.count == 0) {
        stw_saver_options options = STW_SAVER_OPTIONS_INIT;
        options.sharded = !lenient;
        options.allow_empty = true;
        STW_TRY(stw_saver_build_in(engine, &options));
    }
    scaffold->saver = engine->savers.items[0];
    return NULL;
}

static stw_status *finalize(stw_scaffold *scaffold, stw_engine *engine, bool lenient) {
    stw_scaffold whole = STW_SCAFFOLD_INIT;
    STW_TRY(STW_READ_OPTIONS(&whole, scaffold));
    STW_TRY(fill_op(engine, &whole.init_op, STW_INIT_OP, STW_OP_INIT, lenient));
    STW_TRY(fill_op(engine, &whole.ready_op, STW_READY_OP, STW_OP_READY, lenient));
    STW_TRY(fill_op(engine, &whole.local_init_op, STW_LOCAL_INIT_OP, STW_OP_LOCAL_INIT, lenient));
    if (stw_is_given(whole.local_init_op))
        STW_TRY(fill_op(engine, &whole.ready_for_local_init_op, STW_READY_FOR_LOCAL_INIT_OP,
                        STW_OP_READY_FOR_LOCAL_INIT, lenient));
    STW_TRY(fill_op(engine, &whole.summary_op, STW_SUMMARY_OP, STW_OP_SUMMARY, lenient));
    STW_TRY(fill_saver(engine, &whole, lenient));
    engine->finalized = true;

    whole.struct_size = scaffold->struct_size;
    memcpy(scaffold, &whole, whole.struct_size);
    return NULL;
}

stw_status *stw_scaffold_finalize(stw_scaffold *scaffold, stw_engine *engine) {
    return finalize(scaffold, engine, false);
}

stw_status *stw_scaffold_finalize_leniently(stw_scaffold *scaffold, stw_engine *engine) {
    return finalize(scaffold, engine, true);
}
