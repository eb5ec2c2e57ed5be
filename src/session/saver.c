#include "session/saver.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/options.h"
#include "base/tensor.h"
#include "checkpoint/catalog.h"
#include "session/engine.h"
#include "session/shared_lock.h"

STW_DEFINE_INIT(stw_saver_options, STW_SAVER_OPTIONS_INIT)
STW_DEFINE_INIT(stw_save_options, STW_SAVE_OPTIONS_INIT)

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

stw_status *stw_engine_add_saver(stw_engine *engine, const stw_saver_options *options,
                                 stw_saver **out) {
    if (out) *out = NULL;
    STW_TRY(stw_engine_check_open(engine, "add a saver"));
    STW_TRY(STW_RESERVE(&engine->savers, 1));
    STW_TRY(stw_saver_build(engine, options, &engine->savers.items[engine->savers.count]));
    if (out) *out = engine->savers.items[engine->savers.count];
    engine->savers.count++;
    return NULL;
}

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
    if (!saver->vtable.expect_snapshot) return NULL;
    pthread_mutex_lock(&saver->mutex);
    stw_status *status = saver->vtable.expect_snapshot(saver->store, raw, limit);
    pthread_mutex_unlock(&saver->mutex);
    return status;
}

/* ---- Saving by hand ---- */

static stw_status *adopt(stw_saver *saver, const char *prefix) {
    stw_path absolute;
    STW_TRY(stw_path_absolute(prefix, &absolute));
    pthread_mutex_lock(&saver->mutex);
    stw_names_remove(&saver->adopted, absolute.text);
    stw_status *status = stw_names_add(&saver->adopted, absolute.text);
    pthread_mutex_unlock(&saver->mutex);
    return status;
}

stw_status *stw_saver_adopt(stw_saver *saver, const char *prefix) {
    STW_TRY(stw_path_check_local(prefix));
    return adopt(saver, prefix);
}

/* Gives the adopted names in the directory of `path`. With `listed`, it forgets those that are no
 * longer in it instead, so that a keeper is not handed to retention again. */
static stw_status *sift_adopted(stw_saver *saver, const char *path, const stw_names *listed,
                                stw_names *out) {
    stw_path sibling;
    STW_TRY(stw_path_absolute(path, &sibling));
    size_t length = (size_t)(stw_path_base(sibling.text) - sibling.text);
    stw_status *status = NULL;
    pthread_mutex_lock(&saver->mutex);
    for (size_t i = 0; !status && i < saver->adopted.count; i++) {
        const char *prefix = saver->adopted.items[i];
        const char *name = stw_path_base(prefix);
        if (name != prefix + length || strncmp(prefix, sibling.text, length) != 0) continue;
        if (!listed)
            status = stw_names_add(out, name);
        else if (!stw_names_contain(listed, name))
            stw_names_remove(&saver->adopted, saver->adopted.items[i--]);
    }
    pthread_mutex_unlock(&saver->mutex);
    return status;
}

static stw_status *save_in(stw_save_job *job, const char *directory, const char *prefix) {
    stw_saver *saver = job->saver;
    stw_run_directory *locked;
    STW_TRY(stw_engine_lock(saver->engine, directory, STW_CLAIM_SHARE, &locked));
    stw_names adopted = {0};
    stw_names listed = {0};
    job->save.retention.adopted = &adopted;
    stw_status *status = sift_adopted(saver, prefix, NULL, &adopted);
    if (!status) status = stw_run_directory_save(locked, &job->save);
    job->save.retention.adopted = NULL;
    if (!status && job->save.state_file) {
        status = stw_state_read(directory, job->save.state_file, &listed);
        if (!status) status = sift_adopted(saver, prefix, &listed, NULL);
        if (!status) status = adopt(saver, prefix);
    }
    stw_names_free(&adopted);
    stw_names_free(&listed);
    stw_engine_unlock(saver->engine, locked, STW_CLAIM_SHARE);
    return status;
}

static stw_status *find_parent(const char *path, stw_path *out) {
    bool exists = false;
    STW_TRY(stw_path_check_local(path));
    STW_TRY(stw_path_parent(path, out));
    STW_TRY(stw_fs_exists(out->text, &exists));
    if (exists) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "Parent directory of '%s' does not exist: create it first", path);
}

stw_status *stw_saver_save(stw_saver *saver, stw_session *session, const char *path, int64_t step,
                           const stw_save_options *options, char **out_prefix) {
    if (out_prefix) *out_prefix = NULL;
    stw_save_options whole = STW_SAVE_OPTIONS_INIT;
    STW_TRY(STW_READ_OPTIONS(&whole, options));
    stw_path directory;
    STW_TRY(find_parent(path, &directory));
    if (saver->is_empty) return NULL;

    const char *basename = stw_path_base(path);
    stw_save_job job;
    stw_path prefix;
    stw_status *status = stw_save_job_prepare(&job, saver, session, basename, step, &whole);
    if (!status)
        status = stw_path_format(&prefix, "%.*s%s", (int)(basename - path), path, job.name.text);
    if (!status) status = save_in(&job, directory.text, prefix.text);
    stw_save_job_release(&job);
    return status || !out_prefix ? status : stw_copy_text(prefix.text, out_prefix);
}
