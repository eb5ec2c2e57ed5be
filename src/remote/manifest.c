#include "remote/manifest.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <steward/log.h>

#include "format/checkpoint_name.h"
#include "format/crc32c.h"
#include "format/state_file.h"

enum { VERSION = 1 };

const char *stw_manifest_folder(const stw_manifest *self, const char *name) {
    return json_string_value(json_object_get(self->folders, name));
}

stw_status *stw_manifest_set_folder(stw_manifest *self, const char *name, const char *folder) {
    if (!self->folders) self->folders = json_object();
    if (json_object_set_new(self->folders, name, json_string(folder)) == 0) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT, "the name '%s' is not UTF-8, or memory is out",
                             name);
}

/* The checkpoint's name and folder, for a file of a checkpoint. */
typedef struct {
    stw_path name, folder;
} place;

static bool find_place(const char *object, place *out) {
    const char *file = stw_path_base(object);
    size_t length = stw_checkpoint_name_length(file);
    if (length == 0 || strlen(object) >= PATH_MAX || !stw_is_plain_path(object)) return false;
    *stpncpy(out->name.text, file, length) = '\0';
    *stpncpy(out->folder.text, object, (size_t)(file - object)) = '\0';
    return true;
}

bool stw_manifest_has_object(const stw_manifest *self, const char *object) {
    place at;
    const char *folder = find_place(object, &at) ? stw_manifest_folder(self, at.name.text) : NULL;
    return folder && strcmp(folder, at.folder.text) == 0;
}

void stw_manifest_free(stw_manifest *self) {
    stw_names_free(&self->listed);
    stw_names_free(&self->adopted);
    json_decref(self->folders);
    self->folders = NULL;
}

/* ---- Without a manifest ---- */

/* Infers a manifest from the objects. If two folders have the same checkpoint, the later counts. */
static stw_status *infer_from_objects(const stw_objects *objects, bool with_folders,
                                      stw_manifest *out) {
    for (size_t i = 0; i < objects->count; i++) {
        const char *object = objects->items[i].name;
        place at;
        if (!find_place(object, &at)) continue;
        bool is_at_top = !*at.folder.text;
        if (is_at_top && !stw_names_contain(&out->adopted, at.name.text))
            STW_TRY(stw_names_add(&out->adopted, at.name.text));
        if (is_at_top ? !stw_manifest_folder(out, at.name.text)
                      : with_folders && stw_is_index_file(object) &&
                            stw_object_name_parse(object).kind >= STW_IN_FOLDER)
            STW_TRY(stw_manifest_set_folder(out, at.name.text, at.folder.text));
    }
    return NULL;
}

/* A garbled state file lists nothing. */
static stw_status *read_state_file(stw_store *store, stw_names *out) {
    stw_buffer text = {0};
    stw_names paths = {0};
    stw_status *status = store->operations->read(store, STW_STATE_FILE, &text);
    if (!status && text.count > 0)
        status =
            stw_status_ignore(stw_state_file_parse((char *)text.items, text.count, &paths),
                              STW_CODE_BIT(STW_DATA_LOSS) | STW_CODE_BIT(STW_INVALID_ARGUMENT));
    for (size_t i = 0; !status && i < paths.count; i++)
        status = stw_names_add(out, stw_path_base(paths.items[i]));
    stw_names_free(&paths);
    stw_buffer_free(&text);
    return status;
}

/* For a URL that has no manifest. Without a state file the folders are ignored: they are what an
 * upload left behind after the run was deleted. */
static stw_status *adopt(stw_store *store, const stw_objects *objects, stw_manifest *out) {
    const stw_object *state_file = stw_objects_find(objects, STW_STATE_FILE);
    STW_TRY(infer_from_objects(objects, state_file != NULL, out));
    bool is_readable = state_file && state_file->size <= STW_STATE_FILE_LIMIT;
    return is_readable ? read_state_file(store, &out->listed) : NULL;
}

/* ---- Reading ---- */

const stw_object *stw_manifest_choose(const stw_objects *objects) {
    for (size_t i = objects->count; i-- > 0;) {
        stw_object_name name = stw_object_name_parse(objects->items[i].name);
        if (name.kind == STW_MANIFEST && stw_launch_has(name.launch, STW_CLAIM_NAME, objects))
            return &objects->items[i];
    }
    return NULL;
}

static stw_status *take_names(const json_t *array, stw_names *out) {
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *name = json_string_value(json_array_get(array, i));
        if (name) STW_TRY(stw_names_add(out, stw_path_base(name)));
    }
    return NULL;
}

/* The text passed its checksum, so a failure here is not corruption, and must not cause a
 * fallback. */
static stw_status *parse(const char *name, const stw_buffer *text, stw_manifest *out) {
    json_t *document = json_loadb((const char *)text->items, text->count, 0, NULL);
    json_int_t version = json_integer_value(json_object_get(document, "version"));
    const char *run = json_string_value(json_object_get(document, "run"));
    (void)snprintf(out->run.text, sizeof out->run.text, "%s", run ? run : "");
    out->folders = json_incref(json_object_get(document, "folders"));
    stw_status *status = take_names(json_object_get(document, "listed"), &out->listed);
    if (!status) status = take_names(json_object_get(document, "adopted"), &out->adopted);
    json_decref(document);
    if (version > VERSION)
        return stw_status_first(
            stw_status_format(STW_UNIMPLEMENTED,
                              "'%s' has format version %lld, and Steward " STW_VERSION
                              " reads up to %d: upgrade Steward",
                              name, version, VERSION),
            status);
    if (status || json_is_object(out->folders)) return status;
    return stw_status_format(STW_INTERNAL, "cannot decode '%s'", name);
}

static stw_status *take_text(const stw_object *chosen, const stw_buffer *text,
                             const stw_objects *objects, stw_manifest *out) {
    if (text->count != chosen->size)
        return stw_status_format(STW_NOT_FOUND, "'%s' was deleted as it was read", chosen->name);
    if (text->count > 0 &&
        stw_crc32c(0, text->items, text->count) == stw_object_name_parse(chosen->name).checksum)
        return parse(chosen->name, text, out);
    stw_log(STW_LOG_WARNING, "'%s' is damaged; going by the checkpoints that are there",
            chosen->name);
    return infer_from_objects(objects, true, out);
}

stw_status *stw_manifest_read(stw_store *store, const stw_object *chosen,
                              const stw_objects *objects, stw_manifest *out) {
    if (!chosen) return adopt(store, objects, out);
    stw_buffer text = {0};
    stw_status *status = store->operations->read(store, chosen->name, &text);
    if (!status) status = take_text(chosen, &text, objects, out);
    stw_buffer_free(&text);
    if (status || json_object_size(out->folders) > 0 || out->listed.count > 0) return status;
    return adopt(store, objects, out);
}

stw_status *stw_manifest_check_no_strays(const stw_manifest *self, const stw_objects *objects,
                                         bool may_repeat) {
    for (size_t i = 0; i < objects->count; i++) {
        const char *object = objects->items[i].name;
        place at;
        if (strchr(object, '/') || !stw_is_index_file(object) || !find_place(object, &at)) continue;
        if (stw_names_contain(&self->adopted, at.name.text)) continue;
        if (may_repeat && stw_manifest_folder(self, at.name.text)) continue;
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "it has both '%s' and an uploaded run in '" STW_UPLOADS
                                 "', so one was copied over the other: copy the one that you mean "
                                 "to an empty place",
                                 object);
    }
    return NULL;
}

/* ---- Writing ---- */

static json_t *array_of(const stw_names *names) {
    json_t *array = json_array();
    for (size_t i = 0; i < names->count; i++)
        if (json_array_append_new(array, json_string(names->items[i])) != 0)
            return json_decref(array), NULL;
    return array;
}

static stw_status *format(const stw_manifest *self, stw_buffer *out) {
    json_t *document = json_pack("{si ss so so so}", "version", VERSION, "run", self->run.text,
                                 "listed", array_of(&self->listed), "folders",
                                 self->folders ? json_incref(self->folders) : json_object(),
                                 "adopted", array_of(&self->adopted));
    size_t size = json_dumpb(document, NULL, 0, JSON_INDENT(1));
    stw_status *status = size > 0 ? stw_buffer_reserve(out, size) : stw_out_of_memory();
    if (!status) out->count = json_dumpb(document, (char *)out->items, size, JSON_INDENT(1));
    json_decref(document);
    return status || out->count == size ? status : stw_out_of_memory();
}

stw_status *stw_manifest_write(stw_store *store, const stw_manifest *self, stw_launch launch,
                               unsigned number) {
    stw_buffer text = {0};
    stw_path name;
    stw_status *status = format(self, &text);
    if (!status)
        status = stw_path_format(&name, STW_MANIFEST_NAME, launch.text, number,
                                 stw_crc32c(0, text.items, text.count));
    if (!status) status = store->operations->write(store, name.text, stw_buffer_bytes(&text));
    stw_buffer_free(&text);
    return status;
}

static stw_status *list_prefixes(const stw_manifest *self, stw_names *out) {
    for (size_t i = 0; i < self->listed.count; i++) {
        const char *name = self->listed.items[i], *folder = stw_manifest_folder(self, name);
        if (!folder) continue;
        stw_path prefix;
        STW_TRY(stw_path_format(&prefix, "%s%s", folder, name));
        STW_TRY(stw_names_add(out, prefix.text));
    }
    return NULL;
}

stw_status *stw_manifest_write_state_file(stw_store *store, const stw_manifest *self) {
    stw_names prefixes = {0};
    stw_buffer text = {0};
    stw_status *status = list_prefixes(self, &prefixes);
    if (!status && prefixes.count > 0) status = stw_state_file_format(&prefixes, &text);
    if (!status && prefixes.count > 0)
        status = store->operations->write(store, STW_STATE_FILE, stw_buffer_bytes(&text));
    stw_buffer_free(&text);
    stw_names_free(&prefixes);
    return status;
}
