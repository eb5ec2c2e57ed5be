/* Finds a bundle's files, and holds them open. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/mount.h"
#include "base/path.h"
#include "base/proto.h"
#include "format/bundle_index.h"
#include "format/safetensors.h"

/* ---- When there is no index ---- */

static stw_status *is_table(const char *path, bool *out) {
    struct stat about;
    STW_TRY(stw_fs_stat(path, &about));
    if (!S_ISREG(about.st_mode)) return NULL;
    stw_file *file;
    STW_TRY(stw_file_open(path, O_RDONLY, &file));
    return stw_file_close(file, stw_table_recognise(file, out));
}

/* A V1 checkpoint is one table named as the prefix, or several that it names by a pattern. */
static stw_status *refuse_v1(const char *prefix) {
    stw_path first;
    STW_TRY(stw_path_format(&first, "%s", prefix));
    char *pattern = strstr(first.text, "-????\?-of-");
    if (pattern) memset(pattern + 1, '0', 5);

    bool found = false;
    STW_TRY(stw_status_ignore(is_table(first.text, &found), STW_CODE_BIT(STW_NOT_FOUND)));
    if (!found) return NULL;
    return stw_status_format(STW_UNIMPLEMENTED,
                             "'%s' is in TensorFlow's old V1 checkpoint format; restore it with "
                             "tf.compat.v1.train.Saver and save it again, which writes V2",
                             prefix);
}

/* Takes `missing`, and returns it or a more helpful error. */
static stw_status *explain_missing_index(const char *prefix, stw_status *missing) {
    const char *suffix = strrchr(prefix, '.');
    if (suffix && (strcmp(suffix, ".index") == 0 || strncmp(suffix, ".data-", 6) == 0))
        return stw_status_annotate(missing, "name a checkpoint without its '%s'", suffix);
    return stw_status_first(refuse_v1(prefix), missing);
}

/* ---- Shards ---- */

/* The bytes of one shard that the entries refer to. */
typedef struct {
    uint64_t end;
    uint64_t total;
    bool needed;
} shard_usage;

static void add_usage(shard_usage *to, const Stw__BundleEntry *proto) {
    uint64_t end = (uint64_t)proto->offset + (uint64_t)proto->size;
    if (end > to->end) to->end = end;
    if (__builtin_add_overflow(to->total, (uint64_t)proto->size, &to->total))
        to->total = UINT64_MAX;
    to->needed = true;
}

/* Opens a shard, or only records its path if the file is a placeholder, which will be replaced, or
 * if the bundle has so many shards that they could exceed the limit on open files. */
static stw_status *hold_shard(stw_bundle *bundle, size_t id, const char *path, struct stat *out) {
    enum { MOST_OPEN = 128 };
    bool is_placeholder = stw_mount_is_placeholder(path);
    if (is_placeholder) STW_TRY(stw_names_add(&bundle->placeholders, path));
    if (is_placeholder || bundle->shards.count > MOST_OPEN) {
        STW_TRY(stw_copy_text(path, &bundle->shard_paths.items[id]));
        return stw_fs_stat(path, out);
    }
    STW_TRY(stw_file_open(path, O_RDONLY, &bundle->shards.items[id]));
    return stw_file_stat(bundle->shards.items[id], out);
}

static stw_status *open_shard(stw_bundle *bundle, const char *prefix, size_t id,
                              shard_usage wanted) {
    stw_path path;
    struct stat about;
    STW_TRY(stw_path_format(&path, "%s.data-%05zu-of-%05zu", prefix, id, bundle->shards.count));
    STW_TRY(hold_shard(bundle, id, path.text, &about));
    /* Entries must not share bytes, or a small file could claim any amount of data. */
    uint64_t needed = wanted.end > wanted.total ? wanted.end : wanted.total;
    if (needed <= (uint64_t)about.st_size) return NULL;
    return stw_status_format(STW_DATA_LOSS,
                             "'%s' is truncated: it has %jd bytes, and its index needs %" PRIu64,
                             path.text, (intmax_t)about.st_size, needed);
}

static bool is_frozen_shard(const stw_bundle *bundle, size_t id) {
    return bundle->header->is_split && id == bundle->shards.count - 1;
}

/* Takes the error from opening the frozen shard. Stores it if it is damage, and otherwise returns
 * it. */
static stw_status *keep_frozen_damage(stw_bundle *bundle, stw_status *failure) {
    if (!stw_status_in(failure, STW_CODE_BIT(STW_DATA_LOSS) | STW_CODE_BIT(STW_NOT_FOUND)))
        return failure;
    bundle->frozen_damage =
        stw_status_format(STW_DATA_LOSS, STW_FROZEN_DAMAGE ": %s", stw_status_message(failure));
    stw_status_free(failure);
    return NULL;
}

static void attach_shard(stw_bundle *bundle, stw_entry *entry) {
    entry->shard = bundle->shards.items[entry->proto->shard_id];
    entry->shard_path = bundle->shard_paths.items[entry->proto->shard_id];
    entry->is_frozen = is_frozen_shard(bundle, (size_t)entry->proto->shard_id);
    entry->damage = entry->is_frozen ? bundle->frozen_damage : NULL;
    bundle->frozen_count += entry->is_frozen;
}

static stw_status *open_used_shards(stw_bundle *bundle, const char *prefix, shard_usage *usages) {
    for (size_t i = 0; i < bundle->entries.count; i++) {
        const stw_entry *entry = bundle->entries.items[i];
        if (!entry->slices) add_usage(&usages[entry->proto->shard_id], entry->proto);
    }
    for (size_t id = 0; id < bundle->shards.count; id++) {
        stw_status *status = usages[id].needed ? open_shard(bundle, prefix, id, usages[id]) : NULL;
        STW_TRY(is_frozen_shard(bundle, id) ? keep_frozen_damage(bundle, status) : status);
    }
    for (size_t i = 0; i < bundle->entries.count; i++)
        if (!bundle->entries.items[i]->slices) attach_shard(bundle, bundle->entries.items[i]);
    return NULL;
}

static stw_status *open_shards(stw_bundle *bundle, const char *prefix, const stw_file *index) {
    const int most_shards = 99999; /* as many as their names have digits for */
    int count = bundle->header->num_shards;
    if (count < 0 || count > most_shards || (bundle->header->is_split && count < 2))
        return stw_damaged(index, "it claims %d shards for %zu entries", count,
                           bundle->entries.count);
    STW_TRY(STW_RESERVE(&bundle->shards, (size_t)count));
    STW_TRY(STW_RESERVE(&bundle->shard_paths, (size_t)count));
    bundle->shards.count = bundle->shard_paths.count = (size_t)count;

    shard_usage *usages = calloc((size_t)count + 1, sizeof *usages);
    if (!usages) return stw_out_of_memory();
    stw_status *status = open_used_shards(bundle, prefix, usages);
    free(usages);
    return status;
}

/* ---- The bundle ---- */

static stw_status *load(stw_bundle *bundle, const char *prefix) {
    bundle->index_path = stw_format("%s.index", prefix);
    if (!bundle->index_path) return stw_out_of_memory();
    stw_file *index;
    stw_status *status = stw_file_open(bundle->index_path, O_RDONLY, &index);
    if (stw_status_code(status) == STW_NOT_FOUND) return explain_missing_index(prefix, status);
    if (!status) status = stw_bundle_load_index(bundle, index);
    if (!status) status = open_shards(bundle, prefix, index);
    return stw_file_close(index, status);
}

stw_status *stw_bundle_open_leniently(const char *prefix, stw_bundle **out) {
    *out = NULL;
    STW_TRY(stw_path_check_local(prefix));
    stw_path safetensors;
    STW_TRY(stw_safetensors_find(prefix, &safetensors));
    stw_bundle *bundle = calloc(1, sizeof *bundle);
    if (!bundle) return stw_out_of_memory();
    stw_status *status =
        *safetensors.text ? stw_safetensors_load(bundle, safetensors.text) : load(bundle, prefix);
    if (status)
        stw_bundle_close(bundle);
    else
        *out = bundle;
    return status;
}

stw_status *stw_bundle_fetch(const stw_bundle *bundle) {
    return stw_mount_fetch(&bundle->placeholders);
}

stw_status *stw_bundle_open(const char *prefix, stw_bundle **out) {
    STW_TRY(stw_bundle_open_leniently(prefix, out));
    stw_status *status = stw_status_clone((*out)->frozen_damage);
    if (!status) status = stw_bundle_fetch(*out);
    if (!status) return NULL;
    stw_bundle_close(*out);
    *out = NULL;
    return status;
}

void stw_bundle_close(stw_bundle *bundle) {
    if (!bundle) return;
    for (size_t i = 0; i < bundle->entries.count; i++) stw_entry_free(bundle->entries.items[i]);
    for (size_t i = 0; i < bundle->shard_paths.count; i++) free(bundle->shard_paths.items[i]);
    free(bundle->shard_paths.items);
    stw_names_free(&bundle->placeholders);
    for (size_t i = 0; i < bundle->shards.count; i++)
        stw_status_warn(stw_file_close(bundle->shards.items[i], NULL));
    free(bundle->entries.items);
    free(bundle->shards.items);
    stw_proto_free(bundle->header);
    stw_status_free(bundle->frozen_damage);
    free(bundle->index_path);
    free(bundle);
}
