/* Writes safetensors. The files are written and synced in a hidden folder beside their place, and
 * then renamed. The index goes last, so a sharded model does not open until it is whole. */
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include <steward/log.h>

#include "base/options.h"
#include "base/tensor.h"
#include "base/utf8.h"
#include "format/bundle_index.h"
#include "format/data_writer.h"
#include "format/safetensors.h"

STW_DEFINE_INIT(stw_safetensors_options, STW_SAFETENSORS_OPTIONS_INIT)

/* The tensors are the entries of a bundle, or else in memory. */
typedef struct {
    const stw_bundle *bundle;
    const stw_tensor_info *infos;
    const void *const *data;
} origin;

typedef struct {
    const char *name;
    const stw_tensor_info *info;
    const char *type;
    uint64_t size;
    size_t shard;
    const stw_entry *entry;
    const void *data; /* if it has no entry */
} item;

typedef struct {
    origin from;
    const char *name; /* of the file that was asked for */
    stw_path folder, staging;
    STW_ARRAY(item) items;
    size_t shard_count;
    stw_names files; /* the shards, and then the index if there are several */
} exporter;

/* ---- Planning ---- */

static stw_status *describe(const origin *from, const stw_selected *tensor, item *out) {
    const stw_tensor_info *info = tensor->info;
    *out = (item){tensor->name, info, .type = stw_safetensors_type(info->dtype)};
    if (from->bundle) STW_TRY(stw_bundle_require(from->bundle, info->name, &out->entry));
    if (out->entry && out->entry->safetensors_type) {
        out->type = out->entry->safetensors_type;
        out->size = (uint64_t)out->entry->proto->size;
        return NULL;
    }
    if (!out->type) return NULL;
    size_t count;
    STW_TRY(stw_status_annotate(stw_shape_count(info->dtype, info->rank, info->dims, &count),
                                "'%s'", info->name));
    out->size = count * stw_dtype_size(info->dtype);
    if (out->entry || (out->data = from->data[info - from->infos]) || count == 0) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT, "'%s' has no data", info->name);
}

static stw_status *check_name(const char *name) {
    if (!name[stw_utf8_span(name)] && strcmp(name, STW_SAFETENSORS_METADATA) != 0) return NULL;
    return stw_status_format(
        STW_INVALID_ARGUMENT,
        "a name in safetensors must be UTF-8, and not " STW_SAFETENSORS_METADATA ": exclude '%s'",
        name);
}

static stw_status *list_items(exporter *self, const stw_selection *selection) {
    STW_TRY(STW_RESERVE(&self->items, selection->count));
    for (size_t i = 0; i < selection->count; i++) {
        item *next = &self->items.items[self->items.count];
        STW_TRY(describe(&self->from, &selection->items[i], next));
        if (!next->type) {
            stw_log(STW_LOG_WARNING, "leaving out '%s', since safetensors has no type %s",
                    next->info->name, stw_dtype_name(next->info->dtype));
            continue;
        }
        STW_TRY(check_name(next->name));
        self->items.count++;
    }
    if (self->items.count > 0) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT, "there is no tensor that safetensors can hold");
}

/* With the widest types first, each tensor is aligned for a reader that maps the file. */
static int in_file_order(const void *left, const void *right) {
    const item *a = left, *b = right;
    size_t a_width = stw_dtype_size(a->info->dtype), b_width = stw_dtype_size(b->info->dtype);
    if (a->shard != b->shard) return a->shard < b->shard ? -1 : 1;
    if (a_width != b_width) return a_width > b_width ? -1 : 1;
    return strcmp(a->name, b->name);
}

/* In order of name, which keeps a layer together. A tensor over the limit is a shard by itself. */
static void assign_shards(exporter *self, uint64_t limit) {
    uint64_t filled = 0;
    self->shard_count = 1;
    for (item *it = self->items.items; it < self->items.items + self->items.count; it++) {
        if (limit > 0 && filled > 0 && it->size > 0 && filled + it->size > limit) {
            self->shard_count++;
            filled = 0;
        }
        it->shard = self->shard_count - 1;
        filled += it->size;
    }
    qsort(self->items.items, self->items.count, sizeof(item), in_file_order);
}

static stw_status *name_files(exporter *self) {
    if (self->shard_count == 1) return stw_names_add(&self->files, self->name);
    if (self->name[stw_utf8_span(self->name)])
        return stw_status_format(STW_INVALID_ARGUMENT, "the name of a shard must be UTF-8");
    int stem = (int)(strlen(self->name) - strlen(STW_SAFETENSORS_SUFFIX));
    stw_path name;
    for (size_t i = 0; i < self->shard_count; i++) {
        STW_TRY(stw_path_format(&name, "%.*s-%05zu-of-%05zu" STW_SAFETENSORS_SUFFIX, stem,
                                self->name, i + 1, self->shard_count));
        STW_TRY(stw_names_add(&self->files, name.text));
    }
    STW_TRY(stw_path_format(&name, "%s" STW_SAFETENSORS_INDEX_SUFFIX, self->name));
    return stw_names_add(&self->files, name.text);
}

static stw_status *check_absent(const exporter *self, const char *name, const char *suffix) {
    stw_path path;
    bool exists;
    STW_TRY(stw_path_format(&path, "%s/%s%s", self->folder.text, name, suffix));
    STW_TRY(stw_fs_exists(path.text, &exists));
    if (!exists) return NULL;
    return stw_status_format(STW_ALREADY_EXISTS,
                             "'%s%s' exists already; remove it, or choose another path", name,
                             suffix);
}

/* A single file and an index of the same name would be two models in one place. */
static stw_status *check_all_absent(const exporter *self) {
    STW_TRY(check_absent(self, self->name, ""));
    STW_TRY(check_absent(self, self->name, STW_SAFETENSORS_INDEX_SUFFIX));
    for (size_t i = 0; i < self->shard_count; i++)
        STW_TRY(check_absent(self, self->files.items[i], ""));
    return NULL;
}

/* ---- JSON. A lack of memory gives NULL. ---- */

/* Takes `value` and `object`. Returns `object` with the field set, or NULL. */
static json_t *set_field(json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value) == 0) return object;
    json_decref(object);
    return NULL;
}

/* The same for an array of numbers. */
static json_t *set_sizes_field(json_t *object, const char *key, const int64_t *sizes, int count) {
    json_t *array = json_array();
    for (int i = 0; array && i < count; i++) {
        if (json_array_append_new(array, json_integer(sizes[i])) == 0) continue;
        json_decref(array);
        array = NULL;
    }
    return set_field(object, key, array);
}

/* Hugging Face's loader needs the metadata {"format": "pt"}. */
static json_t *make_header(const item *items, size_t count) {
    json_t *header = json_pack("{s{ss}}", STW_SAFETENSORS_METADATA, "format", "pt");
    int64_t offset = 0;
    for (const item *it = items; it < items + count; offset += (int64_t)it++->size) {
        json_t *fields = json_pack("{ss}", "dtype", it->type);
        fields = set_sizes_field(fields, "shape", it->info->dims, it->info->rank);
        fields = set_sizes_field(fields, "data_offsets",
                                 (int64_t[]){offset, offset + (int64_t)it->size}, 2);
        header = set_field(header, it->name, fields);
    }
    return header;
}

static json_t *make_index(const exporter *self) {
    json_t *map = json_object();
    json_int_t total = 0;
    for (const item *it = self->items.items; it < self->items.items + self->items.count; it++) {
        map = set_field(map, it->name, json_string(self->files.items[it->shard]));
        total += (json_int_t)it->size;
    }
    return set_field(json_pack("{s{sI}}", "metadata", "total_size", total), "weight_map", map);
}

/* Takes `json`. Pads a header with spaces to a multiple of 8 bytes, which aligns the data after
 * it. */
static stw_status *put_json(stw_data_writer *file, json_t *json, bool is_header) {
    size_t flags = is_header ? JSON_COMPACT : JSON_INDENT(2);
    size_t length = json ? json_dumpb(json, NULL, 0, flags) : 0;
    uint64_t size = (length + 7) / 8 * 8;
    char *text = length ? malloc(size) : NULL;
    stw_status *status = NULL;
    if (!text || json_dumpb(json, memset(text, ' ', size), size, flags) != length)
        status = stw_out_of_memory();
    else if (size > STW_SAFETENSORS_JSON_LIMIT)
        status = stw_status_format(STW_INVALID_ARGUMENT,
                                   "listing the tensors takes %" PRIu64
                                   " bytes, and the limit is %d: choose fewer",
                                   size, STW_SAFETENSORS_JSON_LIMIT);
    if (!status && is_header) status = stw_data_writer_put(file, &size, sizeof size, NULL);
    if (!status) status = stw_data_writer_put(file, text, is_header ? size : length, NULL);
    free(text);
    json_decref(json);
    return status;
}

/* ---- Data ---- */

/* Returns the slice that starts at element `position` of its variable and is contiguous there, or
 * NULL. */
static const stw_entry *slice_at(const stw_entry *variable, uint64_t position) {
    for (size_t i = 0; i < stw_entry_part_count(variable); i++) {
        const stw_entry *slice = stw_entry_part(variable, i);
        uint64_t run;
        if (slice->count > 0 && stw_slice_locate(variable, slice, 0, &run) == position &&
            run == slice->count)
            return slice;
    }
    return NULL;
}

static bool is_split_by_rows(const stw_entry *variable) {
    uint64_t position = 0;
    for (const stw_entry *slice; (slice = slice_at(variable, position));) position += slice->count;
    return position == variable->count && stw_slices_cover(variable);
}

/* Slices that interleave have to be joined in memory. */
static stw_status *put_joined(stw_data_writer *file, const stw_bundle *bundle, const item *it) {
    stw_tensor *tensor;
    STW_TRY(stw_bundle_read(bundle, it->info->name, &tensor));
    stw_status *status = stw_data_writer_put(file, stw_tensor_data(tensor), it->size, NULL);
    stw_tensor_destroy(tensor);
    return status;
}

static stw_status *put_item(stw_data_writer *file, const stw_bundle *bundle, const item *it) {
    if (!it->entry) return stw_data_writer_put(file, it->data, it->size, NULL);
    if (!it->entry->slices) return stw_entry_scan(it->entry, stw_data_writer_put_chunk, file);
    if (!is_split_by_rows(it->entry)) return put_joined(file, bundle, it);
    const stw_entry *slice;
    for (uint64_t position = 0; (slice = slice_at(it->entry, position)); position += slice->count)
        STW_TRY(stw_entry_scan(slice, stw_data_writer_put_chunk, file));
    return NULL;
}

/* ---- Files ---- */

/* The file after the last shard is the index. */
static stw_status *put_contents(const exporter *self, size_t shard, stw_data_writer *file) {
    if (shard == self->shard_count) return put_json(file, make_index(self), false);
    const item *first = self->items.items, *end = first + self->items.count;
    while (first->shard < shard) first++;
    while (end[-1].shard > shard) end--;
    STW_TRY(put_json(file, make_header(first, (size_t)(end - first)), true));
    for (const item *it = first; it < end; it++) STW_TRY(put_item(file, self->from.bundle, it));
    return NULL;
}

static stw_status *stage_file(const exporter *self, size_t index) {
    stw_path path;
    stw_data_writer file = {0};
    STW_TRY(stw_path_format(&path, "%s/%s", self->staging.text, self->files.items[index]));
    STW_TRY(stw_data_writer_open(&file, path.text));
    STW_TRY(stw_data_writer_close(&file, put_contents(self, index, &file)));
    return stw_fs_sync(path.text);
}

static stw_status *move_file(const exporter *self, size_t index, const stw_path *from,
                             const stw_path *to) {
    stw_path old_path, new_path;
    STW_TRY(stw_path_format(&old_path, "%s/%s", from->text, self->files.items[index]));
    STW_TRY(stw_path_format(&new_path, "%s/%s", to->text, self->files.items[index]));
    return stw_fs_rename(old_path.text, new_path.text);
}

static stw_status *stage_and_publish(const exporter *self, size_t *published) {
    for (size_t i = 0; i < self->files.count; i++) STW_TRY(stage_file(self, i));
    STW_TRY(check_all_absent(self)); /* again, since staging may have taken minutes */
    for (; *published < self->files.count; ++*published) {
        if (*published == self->shard_count) STW_TRY(stw_fs_sync(self->folder.text));
        STW_TRY(move_file(self, *published, &self->staging, &self->folder));
    }
    return stw_fs_sync(self->folder.text);
}

static stw_status *write_files(exporter *self) {
    uint64_t unique;
    STW_TRY(stw_fs_unique_number(&unique));
    STW_TRY(stw_path_format(&self->staging, "%s/.steward-export-%016" PRIx64, self->folder.text,
                            unique));
    STW_TRY(stw_fs_make_directories(self->folder.text));
    STW_TRY(stw_fs_make_directory(self->staging.text));
    size_t published = 0;
    stw_status *status = stage_and_publish(self, &published);
    while (status && published > 0)
        stw_status_warn(move_file(self, --published, &self->folder, &self->staging));
    stw_status_warn(stw_fs_remove_tree(self->staging.text));
    return status;
}

/* ---- The calls ---- */

static stw_status *plan_and_write(exporter *self, const char *path, stw_selection *selection,
                                  const stw_safetensors_options *given) {
    stw_safetensors_options options = STW_SAFETENSORS_OPTIONS_INIT;
    STW_TRY(STW_READ_OPTIONS(&options, given));
    STW_TRY(stw_path_check_local(path));
    if (!stw_is_safetensors_name(path))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "the name must end in " STW_SAFETENSORS_SUFFIX);
    self->name = stw_path_base(path);
    STW_TRY(stw_path_parent(path, &self->folder));
    STW_TRY(stw_selection_filter(selection, STW_NAME_FILTER(&options)));
    STW_TRY(list_items(self, selection));
    assign_shards(self, options.max_shard_size);
    STW_TRY(name_files(self));
    STW_TRY(check_all_absent(self));
    return write_files(self);
}

static stw_status *export_from(origin from, const char *path, stw_selection *selection,
                               const stw_safetensors_options *options) {
    exporter self = {.from = from};
    stw_status *status = plan_and_write(&self, path, selection, options);
    free(self.items.items);
    stw_names_free(&self.files);
    return stw_status_annotate(status, "cannot export to '%s'", path ? path : "");
}

stw_status *stw_safetensors_export_selection(const char *path, const stw_bundle *source,
                                             stw_selection *selection,
                                             const stw_safetensors_options *options) {
    return export_from((origin){.bundle = source}, path, selection, options);
}

stw_status *stw_safetensors_export(const char *path, const stw_bundle *source,
                                   const stw_safetensors_options *options) {
    stw_selection selection = {0};
    stw_status *status = stw_selection_add_bundle(&selection, source);
    if (!status) status = stw_safetensors_export_selection(path, source, &selection, options);
    free(selection.items);
    return status;
}

stw_status *stw_safetensors_write(const char *path, const stw_tensor_info *infos,
                                  const void *const *data, size_t count,
                                  const stw_safetensors_options *options) {
    stw_selection selection = {0};
    stw_status *status = NULL;
    for (size_t i = 0; !status && i < count; i++)
        status = infos[i].name
                     ? stw_selection_add(&selection, infos[i].name, &infos[i])
                     : stw_status_format(STW_INVALID_ARGUMENT, "tensor %zu needs a name", i);
    if (!status) status = export_from((origin){NULL, infos, data}, path, &selection, options);
    free(selection.items);
    return status;
}
