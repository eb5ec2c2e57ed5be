/* Opens safetensors as a bundle whose entries have no checksums. So the layout is checked strictly:
 * nothing else can show that a file is damaged. */
#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/tensor.h"
#include "format/bundle_index.h"
#include "format/safetensors.h"

/* One file of tensors. */
typedef struct {
    const stw_file *file;
    uint64_t size;
    uint64_t data_start;
} shard;

/* ---- Files ---- */

/* Recognises files that are often mistaken for a model's weights, to give a better error. */
static stw_status *refuse_other_formats(const stw_file *file, uint64_t size) {
    static const struct {
        const char *start, *what;
    } formats[] = {
        {"version https://git-lfs", "a Git LFS pointer: fetch its contents with `git lfs pull`"},
        {"<!DOCTYPE", "a web page: download the file itself"},
        {"<!doctype", "a web page: download the file itself"},
        {"PK\3\4", "a ZIP archive, as torch.save writes: convert it to safetensors"},
    };
    char start[32] = "";
    STW_TRY(stw_file_read(file, 0, start, size < sizeof start ? size : sizeof start));
    if (memcmp(start + 4, "\0\0\0\0{", 5) == 0) return NULL; /* "PK\3\4" may be a header's size */
    for (size_t i = 0; i < STW_COUNT(formats); i++)
        if (strncmp(start, formats[i].start, strlen(formats[i].start)) == 0)
            return stw_status_format(STW_DATA_LOSS, "'%s' is %s", stw_file_path(file),
                                     formats[i].what);
    return NULL;
}

/* The bundle owns the file. O_NONBLOCK is for a named pipe, which would wait for a writer. */
static stw_status *open_file(stw_bundle *bundle, const char *path, shard *out) {
    stw_file *file;
    struct stat about;
    STW_TRY(STW_RESERVE(&bundle->shards, 1));
    STW_TRY(stw_file_open(path, O_RDONLY | O_NONBLOCK, &file));
    bundle->shards.items[bundle->shards.count++] = file;
    STW_TRY(stw_file_stat(file, &about));
    if (!S_ISREG(about.st_mode))
        return stw_status_format(STW_DATA_LOSS, "'%s' is not a regular file", path);
    *out = (shard){file, .size = (uint64_t)about.st_size};
    return refuse_other_formats(file, out->size);
}

static stw_status *truncated(const shard *in, uint64_t needed) {
    return stw_status_format(STW_DATA_LOSS,
                             "'%s' is truncated: it has %" PRIu64 " bytes, and needs %" PRIu64
                             " or more; download or copy it again",
                             stw_file_path(in->file), in->size, needed);
}

static stw_status *explain_json(const stw_file *file, const json_error_t *error) {
    /* Where an allocation fails, Jansson mostly sets no error. */
    if (!*error->text || json_error_code(error) == json_error_out_of_memory)
        return stw_out_of_memory();
    const char *cause = json_error_code(error) == json_error_duplicate_key ? "has a name twice"
                        : json_error_code(error) == json_error_premature_end_of_input
                            ? "is truncated"
                            : "cannot be read";
    return stw_damaged(file, "its JSON %s: %s, at byte %d", cause, error->text, error->position);
}

static stw_status *read_json(const stw_file *file, uint64_t offset, uint64_t size, json_t **out) {
    *out = NULL;
    if (size > STW_SAFETENSORS_JSON_LIMIT)
        return stw_damaged(file, "it has %" PRIu64 " bytes of JSON, and the limit is %d", size,
                           STW_SAFETENSORS_JSON_LIMIT);
    char *text = malloc(size + 1);
    if (!text) return stw_out_of_memory();
    json_error_t error;
    stw_status *status = stw_file_read(file, offset, text, size);
    if (!status &&
        !(*out = json_loadb(text, size, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error)))
        status = explain_json(file, &error);
    free(text);
    return status;
}

/* NULL unless it is a string with no NUL in it. */
static const char *text_of(const json_t *value) {
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) ? text : NULL;
}

/* ---- Tensors ---- */

/* Reads an array of at most `limit` numbers that are whole and not negative. */
static bool read_sizes(const json_t *array, size_t limit, int64_t *out) {
    if (!json_is_array(array) || json_array_size(array) > limit) return false;
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *number = json_array_get(array, i);
        if (!json_is_integer(number) || (out[i] = json_integer_value(number)) < 0) return false;
    }
    return true;
}

/* Copies what `info` and `type` point to. */
static stw_status *add_entry(stw_bundle *bundle, stw_tensor_info info, const char *type,
                             stw_entry **out) {
    STW_TRY(STW_RESERVE(&bundle->entries, 1));
    size_t dims_size = (size_t)info.rank * sizeof(int64_t), length = strlen(info.name);
    stw_entry *entry = *out = calloc(1, sizeof *entry + dims_size + length + strlen(type) + 2);
    if (!entry) return stw_out_of_memory();
    bundle->entries.items[bundle->entries.count++] = entry;
    char *name = (char *)entry->dims + dims_size;
    info.dims = memcpy(entry->dims, info.dims, dims_size);
    info.name = memcpy(name, info.name, length + 1);
    entry->info = info;
    entry->key = (stw_bytes){name, length};
    entry->safetensors_type = memcpy(name + length + 1, type, strlen(type) + 1);
    if (!(entry->proto = malloc(sizeof *entry->proto))) return stw_out_of_memory();
    stw__bundle_entry__init(entry->proto);
    return NULL;
}

/* A type that Steward lacks may have any width, even less than a byte. */
static stw_status *check_size(stw_entry *entry) {
    const stw_tensor_info *info = &entry->info;
    size_t count = 0, width = stw_dtype_size(info->dtype);
    stw_description shape;
    stw_tensor_info_describe(info, shape, sizeof shape);
    stw_status *status =
        stw_shape_count(width ? info->dtype : STW_UINT8, info->rank, info->dims, &count);
    if (status) {
        stw_status_free(status);
        return stw_damaged(entry->shard, "the shape of '%s' overflows: %s", info->name, shape);
    }
    entry->count = count;
    if (width == 0 || count * width == (uint64_t)entry->proto->size) return NULL;
    return stw_damaged(entry->shard, "'%s' is %s, which takes %zu bytes, and it has %" PRId64,
                       info->name, shape, count * width, entry->proto->size);
}

static stw_status *load_tensor(stw_bundle *bundle, const shard *in, const char *name,
                               const json_t *fields) {
    const char *type = text_of(json_object_get(fields, "dtype"));
    const json_t *shape = json_object_get(fields, "shape");
    int64_t dims[STW_MAX_RANK], range[2] = {0, -1};
    if (!type) return stw_damaged(in->file, "'%s' has no dtype", name);
    if (!read_sizes(shape, STW_MAX_RANK, dims))
        return stw_damaged(in->file, "the shape of '%s' is not a list of up to %d sizes", name,
                           STW_MAX_RANK);
    if (!read_sizes(json_object_get(fields, "data_offsets"), 2, range) || range[0] > range[1] ||
        (uint64_t)range[1] > INT64_MAX - in->data_start)
        return stw_damaged(in->file, "the data_offsets of '%s' are not a range", name);

    stw_entry *entry;
    stw_tensor_info info = {name, stw_safetensors_dtype(type), (int)json_array_size(shape), dims};
    STW_TRY(add_entry(bundle, info, type, &entry));
    entry->shard = in->file;
    entry->proto->offset = (int64_t)in->data_start + range[0];
    entry->proto->size = range[1] - range[0];
    return check_size(entry);
}

/* An empty tensor comes before the one that starts where it does. */
static int by_place(const void *left, const void *right) {
    const Stw__BundleEntry *a = (*(stw_entry *const *)left)->proto;
    const Stw__BundleEntry *b = (*(stw_entry *const *)right)->proto;
    if (a->offset != b->offset) return a->offset < b->offset ? -1 : 1;
    return (a->size > b->size) - (a->size < b->size);
}

/* Checks that the shard's entries, those from `first` on, fill it with no gap or overlap. */
static stw_status *check_layout(stw_bundle *bundle, size_t first, const shard *in) {
    stw_entry **entries = bundle->entries.items;
    size_t count = bundle->entries.count;
    if (count > first) qsort(entries + first, count - first, sizeof(stw_entry *), by_place);
    uint64_t end = in->data_start;
    for (size_t i = first; i < count; i++) {
        uint64_t start = (uint64_t)entries[i]->proto->offset;
        if (start < end)
            return stw_damaged(in->file, "'%s' and '%s' overlap", entries[i - 1]->info.name,
                               entries[i]->info.name);
        if (start > end)
            return stw_damaged(in->file, "it has a hole of %" PRIu64 " bytes before '%s'",
                               start - end, entries[i]->info.name);
        end += (uint64_t)entries[i]->proto->size;
    }
    if (end > in->size) return truncated(in, end);
    if (end == in->size) return NULL;
    return stw_damaged(in->file, "it has %" PRIu64 " trailing bytes after its tensors",
                       in->size - end);
}

static stw_status *load_header(stw_bundle *bundle, const shard *in, json_t *header) {
    if (!json_is_object(header)) return stw_damaged(in->file, "its header is not a JSON object");
    size_t first = bundle->entries.count;
    const char *name;
    const json_t *fields;
    json_object_foreach(header, name, fields) if (strcmp(name, STW_SAFETENSORS_METADATA) != 0)
        STW_TRY(load_tensor(bundle, in, name, fields));
    return check_layout(bundle, first, in);
}

static stw_status *load_file(stw_bundle *bundle, const char *path) {
    shard in;
    uint64_t header_size;
    STW_TRY(open_file(bundle, path, &in));
    if (in.size < sizeof header_size) return truncated(&in, sizeof header_size);
    STW_TRY(stw_file_read(in.file, 0, &header_size, sizeof header_size));
    if (header_size == 0 || header_size > STW_SAFETENSORS_JSON_LIMIT)
        return stw_status_format(STW_DATA_LOSS,
                                 "'%s' is not in the safetensors format: it does not start with "
                                 "the size of a header, from 1 to %d bytes",
                                 path, STW_SAFETENSORS_JSON_LIMIT);
    in.data_start = sizeof header_size + header_size;
    if (in.data_start > in.size) return truncated(&in, in.data_start);

    json_t *header;
    STW_TRY(read_json(in.file, sizeof header_size, header_size, &header));
    stw_status *status = load_header(bundle, &in, header);
    json_decref(header);
    return status;
}

/* ---- The index of a sharded model ---- */

/* Checks only the path's text. Symbolic links may lead anywhere, since a download cache is made of
 * them. */
static bool stays_in_folder(const char *file) {
    if (*file == '/') return false;
    for (; *file; file += strcspn(file, "/"), file += *file == '/')
        if (strcspn(file, "/") == 2 && strncmp(file, "..", 2) == 0) return false;
    return true;
}

/* Loads `file`, and removes its tensors from `unseen`, a copy of the weight_map. */
static stw_status *load_listed(stw_bundle *bundle, const stw_file *index, const char *file,
                               json_t *unseen) {
    stw_path folder, path;
    size_t first = bundle->entries.count;
    STW_TRY(stw_path_parent(stw_file_path(index), &folder));
    STW_TRY(stw_path_format(&path, "%s/%s", folder.text, file));
    STW_TRY(stw_status_annotate(load_file(bundle, path.text), "reading a shard of '%s'",
                                stw_file_path(index)));
    for (size_t i = first; i < bundle->entries.count; i++) {
        const char *name = bundle->entries.items[i]->info.name;
        const char *listed = text_of(json_object_get(unseen, name));
        if (!listed || strcmp(listed, file) != 0)
            return stw_damaged(index, "'%s' has '%s', which its weight_map does not put there",
                               file, name);
        json_object_del(unseen, name);
    }
    return NULL;
}

static stw_status *load_shards(stw_bundle *bundle, const stw_file *index, json_t *map,
                               json_t *unseen, stw_names *loaded) {
    const char *name;
    const json_t *value;
    json_object_foreach(map, name, value) {
        const char *file = text_of(value);
        if (!file || !*file) return stw_damaged(index, "its weight_map has no file for '%s'", name);
        if (!stays_in_folder(file))
            return stw_damaged(index, "its weight_map leads out of its folder, to '%s'", file);
        if (!stw_names_contain(loaded, file)) {
            STW_TRY(stw_names_add(loaded, file));
            STW_TRY(load_listed(bundle, index, file, unseen));
        }
        if (json_object_get(unseen, name))
            return stw_damaged(index, "its weight_map puts '%s' in '%s', which lacks it", name,
                               file);
    }
    return NULL;
}

static stw_status *load_weight_map(stw_bundle *bundle, const stw_file *index, json_t *map) {
    if (!json_is_object(map)) return stw_damaged(index, "it has no weight_map");
    json_t *unseen = json_object();
    stw_names loaded = {0};
    stw_status *status = json_object_update(unseen, map) == 0
                             ? load_shards(bundle, index, map, unseen, &loaded)
                             : stw_out_of_memory();
    stw_names_free(&loaded);
    json_decref(unseen);
    return status;
}

static stw_status *load_index(stw_bundle *bundle, const char *path) {
    shard index;
    json_t *root;
    STW_TRY(open_file(bundle, path, &index));
    STW_TRY(read_json(index.file, 0, index.size, &root));
    stw_status *status = load_weight_map(bundle, index.file, json_object_get(root, "weight_map"));
    json_decref(root);
    return status;
}

/* ---- The bundle ---- */

stw_status *stw_safetensors_load(stw_bundle *bundle, const char *path) {
    bundle->is_safetensors = true;
    STW_TRY(stw_copy_text(path, &bundle->index_path));
    if (!(bundle->header = malloc(sizeof *bundle->header))) return stw_out_of_memory();
    stw__bundle_header__init(bundle->header);
    STW_TRY((stw_is_safetensors_name(path) ? load_file : load_index)(bundle, path));
    stw_bundle_sort_entries(bundle);
    return NULL;
}

bool stw_bundle_is_safetensors(const stw_bundle *bundle) {
    return bundle->is_safetensors;
}

const char *stw_safetensors_foreign_type(const stw_bundle *bundle, const char *name) {
    const stw_entry *entry;
    stw_status_free(stw_bundle_require(bundle, name, &entry));
    return entry && entry->info.dtype == STW_NO_DTYPE ? entry->safetensors_type : NULL;
}
