/* The engine's store: saves and restores a selection of the model's variables. */
#include <stdlib.h>
#include <string.h>

#include <steward/log.h>

#include "format/safetensors.h"
#include "tensorflow/cluster/save_review.h"
#include "tensorflow/loader.h"
#include "tensorflow/selection.h"
#include "tensorflow/snapshot.h"
#include "tensorflow/values.h"

typedef struct store {
    stw_tf_model *model;
    stw_tf_saver saver;
    bool is_whole; /* it covers the whole state, so restoring it resumes a run */
    stw_tf_snapshot snapshot;
    stw_tf_loader loader;
    stw_tf_selection selected; /* the variables that the model's own saver does not cover */
} store;

static void destroy(void *self) {
    store *s = self;
    stw_tf_saver_free(&s->saver);
    stw_tf_snapshot_free(&s->snapshot);
    stw_tf_loader_free(&s->loader);
    free(s->selected.items);
    free(s);
}

static const stw_tensor_info *entry(void *self, size_t index) {
    const store *s = self;
    return index < s->saver.entries.count ? &s->saver.entries.items[index] : NULL;
}

/* One of the saver's ops, ready to run. */
typedef struct transfer {
    const store *store;
    stw_session *session;
    const char *op;
} transfer;

static stw_status *run_transfer(void *user, const char *prefix) {
    const transfer *t = user;
    stw_tensor *filename;
    stw_bytes text = {prefix, strlen(prefix)};
    STW_TRY(stw_tensor_wrap(STW_STRING, 0, NULL, &text, NULL, NULL, &filename));
    stw_run *run = stw_run_create();
    stw_run_feed(run, t->store->saver.def.filename_tensor, filename);
    stw_run_target(run, t->op);
    stw_status *status = stw_session_run(t->session, run);
    stw_run_destroy(run);
    stw_tensor_destroy(filename);
    return status;
}

static stw_status *save(void *self, stw_session *session, const char *prefix) {
    const store *s = self;
    if (!s->saver.save) return NULL;
    transfer t = {s, session, s->saver.def.save_tensor};
    STW_TRY(run_transfer(&t, prefix));
    bool must_rewrite;
    STW_TRY(stw_review_save(s->model, prefix, &must_rewrite));
    return must_rewrite ? run_transfer(&t, prefix) : NULL;
}

static stw_status *warn_of_obstacles(stw_tf_model *model) {
    pthread_mutex_lock(&model->mutex);
    stw_status *status = stw_tf_find_obstacles(model);
    for (size_t i = 0; !model->has_warned_of_obstacles && i < model->obstacles.count; i++)
        stw_log(STW_LOG_WARNING, "this is not an exact resume: %s", model->obstacles.items[i]);
    model->has_warned_of_obstacles = !status;
    pthread_mutex_unlock(&model->mutex);
    return status;
}

static stw_status *feed_variable(stw_tf_assigner *assigner, const stw_bundle *bundle,
                                 const stw_tf_saved *saved) {
    const stw_tf_variable *variable = saved->variable;
    if (*variable->slice)
        return stw_status_format(STW_UNIMPLEMENTED,
                                 "'%s' is partitioned, and cannot be loaded from safetensors: "
                                 "exclude it",
                                 saved->key);
    return stw_tf_assign(assigner, variable->base.info.name, (stw_tf_value){bundle, saved->key});
}

/* The restore op cannot read safetensors. Feeds also reach a server that cannot see the file. */
static stw_status *feed_safetensors(const store *s, stw_session *session, const char *path) {
    stw_bundle *bundle;
    STW_TRY(stw_bundle_open(path, &bundle));
    stw_tf_assigner assigner = {.session = session};
    stw_status *status = NULL;
    for (size_t i = 0; !status && i < s->selected.count; i++)
        status = feed_variable(&assigner, bundle, &s->selected.items[i]);
    status = stw_tf_assigner_finish(&assigner, status);
    stw_bundle_close(bundle);
    return status;
}

static stw_status *restore(void *self, stw_session *session, const char *prefix) {
    const store *s = self;
    if (!s->saver.save) return NULL;
    stw_path safetensors;
    STW_TRY(stw_safetensors_find(prefix, &safetensors));
    if (*safetensors.text) return feed_safetensors(s, session, safetensors.text);
    transfer first = {s, session, s->model->split.procedure};
    if (s->is_whole && first.op) STW_TRY(stw_tf_restore(prefix, run_transfer, &first));
    bool is_done;
    STW_TRY(stw_status_annotate(stw_tf_loader_run(&s->loader, s->model, session, prefix, &is_done),
                                "reading '%s'", prefix));
    transfer t = {s, session, s->saver.def.restore_op};
    if (!is_done) STW_TRY(stw_tf_restore(prefix, run_transfer, &t));
    return s->is_whole ? warn_of_obstacles(s->model) : NULL;
}

static stw_status *snapshot(void *self, stw_session *session, size_t limit,
                            const stw_tensor *const **out) {
    store *s = self;
    return stw_tf_snapshot_take(&s->snapshot, s->model, &s->saver, session, limit, out);
}

static stw_status *expect_snapshot(void *self, stw_session *session, size_t limit) {
    store *s = self;
    return stw_tf_snapshot_expect(&s->snapshot, s->model, &s->saver, session, limit);
}

static stw_status *meta_graph(void *self, void **out, size_t *out_size) {
    store *s = self;
    stw_tf_model *model = s->model;
    /* Before locking, since this call takes the mutex itself. */
    const char *global_step = stw_engine_global_step(model->engine);
    stw_buffer bytes = {0};
    pthread_mutex_lock(&model->mutex);
    stw_status *status = stw_tf_prepare_export(model);
    if (!status)
        status = stw_tf_export_meta_graph(model, s->saver.save ? &s->saver.def : NULL, global_step,
                                          &bytes);
    pthread_mutex_unlock(&model->mutex);
    if (status) stw_buffer_free(&bytes);
    *out = bytes.items;
    *out_size = bytes.count;
    return status;
}

static const stw_store_vtable vtable = {
    .struct_size = sizeof vtable,
    .destroy = destroy,
    .entry = entry,
    .save = save,
    .restore = restore,
    .snapshot = snapshot,
    .expect_snapshot = expect_snapshot,
    .meta_graph = meta_graph,
};

static stw_status *fill(store *s, const stw_store_options *options) {
    stw_tf_selection *selected = &s->selected;
    stw_tf_model *model = s->model;
    STW_TRY(stw_tf_prepare_export(model)); /* now, so that exporting does not change the graph */
    bool is_plain = !options->variables && !options->reshape && !options->restore_sequentially;
    const stw_tf_saver *base = is_plain && model->own_saver.save ? &model->own_saver : NULL;
    STW_TRY(stw_tf_select_variables(model, options, base, &s->saver, selected));
    s->is_whole = !options->variables;
    if (is_plain) STW_TRY(stw_tf_loader_plan(&s->loader, model, &s->saver));
    if (selected->count > 0)
        return stw_tf_saver_build(model, base, selected->items, selected->count, options,
                                  &s->saver);
    if (base) {
        s->saver.def = base->def;
        s->saver.save = base->save;
    }
    return NULL;
}

stw_status *stw_tf_create_store(void *self, const stw_store_options *options,
                                const stw_store_vtable **out_vtable, void **out_self) {
    *out_vtable = &vtable;
    store *s = *out_self = malloc(sizeof *s);
    if (!s) return stw_out_of_memory();
    *s = (store){.model = self, .saver.def = STW__SAVER_DEF__INIT};

    pthread_mutex_lock(&s->model->mutex);
    stw_status *status = fill(s, options ? options : &(stw_store_options){0});
    pthread_mutex_unlock(&s->model->mutex);
    if (status) {
        destroy(s);
        *out_self = NULL;
    }
    return status;
}
