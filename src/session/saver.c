#include "session/saver.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/options.h"
#include "base/proto.h"
#include "base/tensor.h"
#include "session/engine.h"

STW_DEFINE_INIT(stw_saver_options, STW_SAVER_OPTIONS_INIT)

/* ---- Life ---- */

static stw_status *build_store(stw_saver *saver) {
    const stw_saver_options *options = &saver->options;
    if (options->keep < 0 || !(options->keep_every_hours >= 0))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "a saver's `keep` and `keep_every_hours` must be 0 or more");
    const stw_store_options wanted = {options->variables,      options->keys,
                                      options->variable_count, options->reshape,
                                      options->sharded,        options->restore_sequentially};
    const stw_store_vtable *vtable;
    STW_TRY(
        saver->engine->vtable.create_store(saver->engine->self, &wanted, &vtable, &saver->store));
    saver->vtable.destroy = vtable->destroy;
    STW_TRY(STW_READ_OPTIONS(&saver->vtable, vtable));
    const stw_tensor_info *entry;
    for (size_t i = 0; (entry = saver->vtable.entry(saver->store, i)); i++)
        saver->size += stw_tensor_info_size(entry);
    saver->is_empty = !saver->vtable.entry(saver->store, 0);
    if (options->allow_empty || !saver->is_empty) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT, "No variables to save");
}

stw_status *stw_saver_build(stw_engine *engine, const stw_saver_options *options, stw_saver **out) {
    *out = NULL;
    stw_saver *saver = malloc(sizeof *saver);
    if (!saver) return stw_out_of_memory();
    *saver = (stw_saver){.engine = engine,
                         .options = STW_SAVER_OPTIONS_INIT,
                         .created = stw_wall_time(),
                         .mutex = PTHREAD_MUTEX_INITIALIZER};
    stw_status *status = STW_READ_OPTIONS(&saver->options, options);
    if (!status) status = build_store(saver);
    if (status) {
        stw_saver_free(saver);
        return status;
    }
    saver->has_whole_state = !saver->options.variables;
    saver->options.variables = saver->options.keys = NULL;
    *out = saver;
    return NULL;
}

void stw_saver_free(stw_saver *saver) {
    if (!saver) return;
    if (saver->vtable.destroy) saver->vtable.destroy(saver->store);
    free((void *)saver->meta_graph.data);
    stw_names_free(&saver->adopted);
    free(saver);
}

stw_status *stw_saver_create(stw_engine *engine, const stw_saver_options *options,
                             stw_saver **out) {
    STW_TRY(stw_saver_build(engine, options, out));
    stw_engine_retain(engine);
    return NULL;
}

void stw_saver_destroy(stw_saver *saver) {
    stw_engine *engine = saver ? saver->engine : NULL;
    stw_saver_free(saver);
    stw_engine_destroy(engine);
}

stw_status *stw_saver_build_in(stw_engine *engine, const stw_saver_options *options) {
    STW_TRY(STW_RESERVE(&engine->savers, 1));
    STW_TRY(stw_saver_build(engine, options, &engine->savers.items[engine->savers.count]));
    engine->savers.count++;
    engine->free_saver = stw_saver_free;
    return NULL;
}

stw_status *stw_engine_add_saver(stw_engine *engine, const stw_saver_options *options,
                                 stw_saver **out) {
    if (out) *out = NULL;
    STW_TRY(stw_engine_check_open(engine, "add a saver"));
    STW_TRY(stw_saver_build_in(engine, options));
    if (out) *out = engine->savers.items[engine->savers.count - 1];
    return NULL;
}

stw_retention stw_saver_retention(const stw_saver *saver) {
    return (stw_retention){.keep = saver->options.keep,
                           .keep_every_secs = saver->options.keep_every_hours * 3600,
                           .started = saver->created,
                           .keep_best = 1};
}

/* ---- Capturing ---- */

stw_status *stw_saver_meta_graph(stw_saver *saver, stw_buffer *out) {
    if (!saver->vtable.meta_graph) return NULL;
    pthread_mutex_lock(&saver->mutex);
    stw_status *status = NULL;
    void *data = (void *)saver->meta_graph.data;
    if (!data) status = saver->vtable.meta_graph(saver->store, &data, &saver->meta_graph.size);
    if (!status) status = stw_buffer_append(out, data, saver->meta_graph.size);
    saver->meta_graph.data = saver->engine->finalized ? data : NULL;
    if (!saver->meta_graph.data) free(data);
    pthread_mutex_unlock(&saver->mutex);
    return status;
}

stw_status *stw_saver_expect_snapshot(stw_saver *saver, stw_session *raw, size_t limit) {
    if (limit == 0 || !saver->vtable.expect_snapshot) return NULL;
    pthread_mutex_lock(&saver->mutex);
    stw_status *status = saver->vtable.expect_snapshot(saver->store, raw, limit);
    pthread_mutex_unlock(&saver->mutex);
    return status;
}

static stw_status *write_entries(const stw_saver *saver, stw_session *raw, const char *prefix) {
    stw_bundle_writer *writer;
    STW_TRY(stw_bundle_writer_create(prefix, &writer));
    stw_status *status = NULL;
    const stw_tensor_info *entry;
    for (size_t i = 0; !status && (entry = saver->vtable.entry(saver->store, i)); i++) {
        stw_tensor *value = NULL;
        status = saver->vtable.read_entry(saver->store, raw, i, &value);
        if (!status) status = stw_bundle_writer_add(writer, entry->name, value);
        stw_tensor_destroy(value);
    }
    return stw_bundle_writer_finish(writer, status);
}

static stw_status *run_save_op(void *user, const char *prefix) {
    const stw_saver_source *source = user;
    stw_saver *saver = source->saver;
    stw_session *raw = stw_session_raw(source->session);
    pthread_mutex_lock(&saver->mutex);
    stw_status *status = saver->vtable.read_entry ? write_entries(saver, raw, prefix)
                                                  : saver->vtable.save(saver->store, raw, prefix);
    pthread_mutex_unlock(&saver->mutex);
    return status;
}

static void release_snapshot(void *saver) {
    ((stw_saver *)saver)->snapshot_in_use = false;
}

/* Does not take the mutex, since it may wait for a step. */
static stw_status *await_snapshot(void *user) {
    const stw_saver *saver = user;
    return saver->vtable.await_snapshot ? saver->vtable.await_snapshot(saver->store) : NULL;
}

static stw_status *take_snapshot(stw_saver *saver, stw_session *raw, size_t limit,
                                 stw_capture *out) {
    const stw_tensor *const *copies = NULL;
    STW_TRY(saver->vtable.snapshot(saver->store, raw, limit, &copies));
    const stw_tensor_info *info;
    for (size_t i = 0; copies && (info = saver->vtable.entry(saver->store, i)); i++)
        STW_TRY(stw_entries_add(&out->entries, (stw_state_entry){.info = *info}));
    if (copies) stw_capture_use_copy(out, copies);
    return NULL;
}

/* A store has room for one snapshot. While another save is writing it, this save takes no copy, and
 * blocks training instead. */
static stw_status *try_snapshot(stw_saver *saver, stw_session *raw, size_t limit,
                                stw_capture *out) {
    if (limit == 0 || !saver->vtable.snapshot || atomic_exchange(&saver->snapshot_in_use, true))
        return NULL;
    pthread_mutex_lock(&saver->mutex);
    stw_status *status = take_snapshot(saver, raw, limit, out);
    pthread_mutex_unlock(&saver->mutex);
    if (!out->is_copy) release_snapshot(saver);
    return status;
}

/* Appends the engine's record, as a field of the note. */
static stw_status *pack_record(const stw_saver *saver, stw_buffer *out) {
    const stw_engine *engine = saver->engine;
    if (!engine->vtable.record || !saver->has_whole_state) return NULL;
    stw_bytes record;
    STW_TRY(engine->vtable.record(engine->self, &record));
    Stw__Note note = STW__NOTE__INIT;
    note.has_engine = true;
    note.engine = stw_proto_bytes(record.data, record.size);
    return stw_proto_pack(&note.base, out);
}

stw_status *stw_saver_capture(stw_saver_source *source, size_t copy_limit, stw_capture *out) {
    stw_saver *saver = source->saver;
    if (saver->is_empty) return NULL;
    stw_session *raw = stw_session_raw(source->session);
    if (!raw || stw_session_engine(raw) != saver->engine)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "a saver needs an open session of its engine");
    STW_TRY(stw_capture_note(out, saver->engine->state));
    STW_TRY(pack_record(saver, &out->note));
    if (source->with_meta_graph) STW_TRY(stw_saver_meta_graph(saver, &out->meta_graph));
    STW_TRY(try_snapshot(saver, raw, copy_limit, out));
    if (out->is_copy) {
        out->await_copy = await_snapshot;
        out->release = release_snapshot;
        out->user = saver;
    } else {
        out->save_op = run_save_op;
        out->user = source;
    }
    return NULL;
}
