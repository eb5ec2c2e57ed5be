#include "cli/tensorflow/name_lists.h"

#include <inttypes.h>
#include <isa-l/crc64.h>

#include "base/fs.h"
#include "cli/data_flags.h"
#include "cli/document.h"
#include "cli/memory.h"
#include "tensorflow/trained.h"

enum { FILE_LIMIT = 64 << 20 };

static bool is_list_of_names(const json_t *list) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!json_is_string(json_array_get(list, i))) return false;
    return json_array_size(list) > 0;
}

static stw_status *parse(stw_bytes text, const char *source, json_t *out) {
    json_t *stored = json_loadb(text.data, text.size, 0, NULL), *list;
    bool is_valid = json_is_object(stored);
    const char *input;
    json_object_foreach(stored, input, list) is_valid &= is_list_of_names(list);
    if (is_valid) (void)json_object_update(out, stored); /* it fails only without memory */
    json_decref(stored);
    if (is_valid) return NULL;
    return stw_status_format(STW_DATA_LOSS, "the class or column names in '%s' are damaged",
                             source);
}

stw_status *stw_name_lists_read(const stw_name_store *store, const char *model,
                                const char *checkpoint, json_t **out) {
    stw_document_set_up();
    *out = json_object();
    stw_buffer text = {0};
    const char *file = stw_cli_find_extra(model, store->file), *source = checkpoint;
    stw_status *status = checkpoint ? stw_tf_read_state(checkpoint, store->state, &text) : NULL;
    if (!status && text.count == 0 && file) status = stw_fs_read(source = file, FILE_LIMIT, &text);
    if (!status && text.count > 0) status = parse(stw_buffer_bytes(&text), source, *out);
    stw_buffer_free(&text);
    return status;
}

/* The tracked name ends in the checksum, because a tracked entry may not change its size. */
stw_status *stw_name_lists_track(const stw_name_store *store, const json_t *lists,
                                 stw_engine *engine, uint64_t *out_checksum) {
    *out_checksum = 0;
    if (json_object_size(lists) == 0) return NULL;
    size_t size = json_dumpb(lists, NULL, 0, JSON_SORT_KEYS);
    char *text = STW_CLI_NEW(char, size);
    (void)json_dumpb(lists, text, size, JSON_SORT_KEYS);
    *out_checksum = crc64_ecma_refl(0, (const uint8_t *)text, size);
    const char *name = stw_cli_format("%s%016" PRIx64, store->state, *out_checksum);
    return stw_engine_track(engine, name, text, size, true);
}
