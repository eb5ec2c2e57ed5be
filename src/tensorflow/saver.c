/* Builds savers that work as Python's do: feed the filename, then fetch the save tensor or run the
 * restore op. */
#include "tensorflow/saver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/builder.h"

enum { PYTHON_MAX_TO_KEEP = 5, PYTHON_KEEP_EVERY_N_HOURS = 10000 };

/* A slice starts with the whole shape, as in "4 3 0,2:-". */
static stw_status *read_whole_shape(stw_tf_pool *pool, const char *slice, stw_tensor_info *entry) {
    size_t rank = 0;
    for (const char *c = slice; *c; c++) rank += *c == ' ';
    int64_t *dims = STW_TF_NEW(pool, int64_t, rank);
    if (!dims) return stw_out_of_memory();
    char *rest = (char *)slice;
    for (size_t i = 0; i < rank; i++) dims[i] = strtoll(rest, &rest, 10);
    entry->rank = (int)rank;
    entry->dims = dims;
    return NULL;
}

stw_status *stw_tf_saver_add_entry(stw_tf_model *model, stw_tf_saver *saver, stw_tensor_info entry,
                                   const char *slice) {
    if (stw_map_get_text(&saver->keys, entry.name)) return NULL;
    if (*slice) STW_TRY(read_whole_shape(&model->pool, slice, &entry));
    STW_TRY(STW_RESERVE(&saver->entries, 1));
    saver->entries.items[saver->entries.count++] = entry;
    return stw_map_put_text(&saver->keys, entry.name, (char *)slice);
}

void stw_tf_saver_free(stw_tf_saver *saver) {
    free(saver->entries.items);
    stw_map_free(&saver->keys);
    stw_map_free(&saver->sources);
}

/* Variables sorted by shard, in the parallel arrays that SaveV2 and RestoreV2 take. */
typedef struct table {
    stw_tf_builder builder;
    const stw_store_options *options;
    bool is_sharded; /* never in a cluster: the task that syncs a file must also write it */
    TF_Output filename;
    size_t count;
    stw_tf_saved *saved;
    const char **keys;
    const char **slices;
    TF_DataType *dtypes;
    TF_Output *values;
    stw_tf_pool pool;
} table;

static int compare_devices(const void *left, const void *right) {
    const stw_tf_saved *a = left, *b = right;
    int order = strcmp(a->variable->base.device, b->variable->base.device);
    return order ? order : strcmp(a->key, b->key);
}

static stw_status *fill_table(table *t, const stw_tf_saved *saved) {
    t->saved = STW_TF_NEW(&t->pool, stw_tf_saved, t->count);
    t->keys = STW_TF_NEW(&t->pool, const char *, t->count);
    t->slices = STW_TF_NEW(&t->pool, const char *, t->count);
    t->dtypes = STW_TF_NEW(&t->pool, TF_DataType, t->count);
    t->values = STW_TF_NEW(&t->pool, TF_Output, t->count);
    if (!t->saved || !t->keys || !t->slices || !t->dtypes || !t->values) return stw_out_of_memory();
    memcpy(t->saved, saved, t->count * sizeof *saved);
    qsort(t->saved, t->count, sizeof *saved, compare_devices);
    for (size_t i = 0; i < t->count; i++) {
        const stw_tf_variable *variable = t->saved[i].variable;
        t->keys[i] = t->saved[i].key;
        t->slices[i] = variable->slice;
        t->dtypes[i] = (TF_DataType)variable->base.info.dtype;
        t->values[i] =
            variable->is_resource ? stw_tf_add_read(&t->builder, variable, NULL) : variable->handle;
    }
    return NULL;
}

/* Gives the end of the shard that starts at `first`. */
static size_t shard_end(const table *t, size_t first) {
    if (!t->is_sharded) return t->count;
    const char *device = t->saved[first].variable->base.device;
    size_t end = first + 1;
    while (end < t->count && strcmp(t->saved[end].variable->base.device, device) == 0) end++;
    return end;
}

/* Puts the next ops on the CPU of the task that holds a sharded saver's variable `index`. */
static void place_beside(table *t, size_t index) {
    if (!t->is_sharded) return;
    const char *device = t->saved[index].variable->base.device;
    size_t length = stw_tf_task_length(device);
    t->builder.device = STW_TF_TEXT(&t->pool, "%.*s/device:CPU:0", (int)length, device);
    if (!t->builder.device) stw_tf_keep_error(&t->builder, stw_out_of_memory());
}

static TF_Operation *add_write(table *t, TF_Output prefix, size_t first, size_t end) {
    stw_tf_builder *b = &t->builder;
    place_beside(t, first);
    TF_Output keys = stw_tf_add_strings(b, t->keys + first, end - first);
    TF_Output slices = stw_tf_add_strings(b, t->slices + first, end - first);
    TF_Output write = STW_TF_ADD(b, "SaveV2", .inputs = {prefix, keys, slices},
                                 .list = t->values + first, .list_count = end - first);
    return write.oper;
}

static TF_Output add_part_name(table *t, size_t part) {
    char suffix[48];
    (void)snprintf(suffix, sizeof suffix, "_part%zu", part);
    TF_Output pieces[] = {t->filename, stw_tf_add_string(&t->builder, suffix)};
    return STW_TF_ADD(&t->builder, "StringJoin", .list = pieces, .list_count = 2);
}

/* Makes the bundles `parts` into one at `prefix`, by renaming their data files. */
static TF_Operation *add_merge(table *t, const TF_Output *parts, size_t count, TF_Output prefix,
                               TF_Operation *const *after) {
    TF_Output sources = STW_TF_ADD(&t->builder, "Pack", .list = parts, .list_count = count);
    TF_Output merge = STW_TF_ADD(&t->builder, "MergeV2Checkpoints", .inputs = {sources, prefix},
                                 .after = after, .after_count = count, .flag = "delete_old_dirs");
    return merge.oper;
}

static TF_Operation *add_save(table *t, const stw_tf_saver *base) {
    if (!base && shard_end(t, 0) == t->count) return add_write(t, t->filename, 0, t->count);

    TF_Output *parts = STW_TF_NEW(&t->pool, TF_Output, t->count + 1);
    TF_Operation **writes = stw_tf_pool_allocate(&t->pool, t->count + 1, sizeof(void *));
    if (!parts || !writes) {
        stw_tf_keep_error(&t->builder, stw_out_of_memory());
        return NULL;
    }
    size_t count = 0;
    if (base) { /* `base` writes to the final name, so rename its bundle to part 0 */
        parts[0] = add_part_name(t, 0);
        writes[count++] = add_merge(t, &t->filename, 1, parts[0], &base->save);
    }
    for (size_t first = 0, end; first < t->count; first = end, count++) {
        end = shard_end(t, first);
        parts[count] = add_part_name(t, count);
        writes[count] = add_write(t, parts[count], first, end);
    }
    return add_merge(t, parts, count, t->filename, writes);
}

static TF_Output add_reshape(table *t, const stw_tf_variable *variable, TF_Output value) {
    const stw_tensor_info *info = &variable->base.info;
    if (!t->options->reshape || info->rank < 0) return value;
    TF_Output shape = stw_tf_add_integers(&t->builder, info->dims, (size_t)info->rank);
    return STW_TF_ADD(&t->builder, "Reshape", .inputs = {value, shape});
}

static void add_reads(table *t, size_t first, size_t end, stw_tf_ops *assigns) {
    stw_tf_builder *b = &t->builder;
    bool waits = t->options->restore_sequentially && assigns->list.count > 0;
    place_beside(t, first);
    TF_Output keys = stw_tf_add_strings(b, t->keys + first, end - first);
    TF_Output slices = stw_tf_add_strings(b, t->slices + first, end - first);
    TF_Output value =
        STW_TF_ADD(b, "RestoreV2", .inputs = {t->filename, keys, slices},
                   .dtypes = t->dtypes + first, .dtype_count = end - first,
                   .after = waits ? &assigns->list.items[assigns->list.count - 1] : NULL,
                   .after_count = waits);
    b->device = NULL;
    for (size_t i = first; !b->status && i < end; i++, value.index++) {
        const stw_tf_variable *variable = t->saved[i].variable;
        TF_Operation *assign = stw_tf_add_assign(b, variable, add_reshape(t, variable, value));
        if (assign) stw_tf_keep_error(b, stw_tf_ops_add(assigns, assign));
    }
}

static TF_Operation *add_restore(table *t, const stw_tf_saver *base) {
    stw_tf_ops assigns = {0};
    if (base) stw_tf_keep_error(&t->builder, stw_tf_ops_add(&assigns, base->restore));
    for (size_t first = 0, end; first < t->count; first = end) {
        end = t->options->restore_sequentially ? first + 1 : shard_end(t, first);
        add_reads(t, first, end, &assigns);
    }
    TF_Operation *restore = stw_tf_add_group(&t->builder, "restore_all", &assigns);
    stw_tf_ops_free(&assigns);
    return restore;
}

static stw_status *fill_def(stw_tf_model *model, stw_tf_saver *saver) {
    Stw__SaverDef *def = &saver->def;
    def->filename_tensor = STW_TF_TEXT(
        &model->pool, "%s:%d", TF_OperationName(saver->filename.oper), saver->filename.index);
    def->save_tensor = STW_TF_TEXT(&model->pool, "%s:0", TF_OperationName(saver->save));
    def->restore_op = (char *)TF_OperationName(saver->restore);
    def->has_version = def->has_max_to_keep = def->has_keep_every_n_hours = true;
    def->version = STW_TF_BUNDLE_FORMAT;
    def->max_to_keep = PYTHON_MAX_TO_KEEP;
    def->keep_every_n_hours = PYTHON_KEEP_EVERY_N_HOURS;
    return def->filename_tensor && def->save_tensor ? NULL : stw_out_of_memory();
}

stw_status *stw_tf_saver_build(stw_tf_model *model, const stw_tf_saver *base,
                               const stw_tf_saved *saved, size_t count,
                               const stw_store_options *options, stw_tf_saver *out) {
    table t = {{model, .prefix = STW_TF_PREFIX "save/"},
               options,
               options->sharded && !model->cluster,
               .count = count};
    stw_tf_builder *b = &t.builder;
    stw_tf_keep_error(b, fill_table(&t, saved));
    if (!b->status) {
        t.filename =
            base ? base->filename : STW_TF_ADD(b, "Placeholder", "filename", .dtype = STW_STRING);
        TF_Operation *written = add_save(&t, base);
        TF_Output done = STW_TF_ADD(b, "Identity", "saved", .inputs = {t.filename},
                                    .after = &written, .after_count = 1);
        out->filename = t.filename;
        out->save = done.oper;
        out->restore = add_restore(&t, base);
    }
    stw_tf_pool_free(&t.pool);
    return b->status ? b->status : fill_def(model, out);
}
