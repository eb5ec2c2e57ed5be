/* Reads a model's file. */
#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/fs.h"
#include "base/options.h"
#include "base/path.h"
#include "base/proto.h"
#include "tensorflow/cluster/placement.h"
#include "tensorflow/devices.h"
#include "tensorflow/model.h"

#define SAVED_MODEL_FILE "saved_model.pb"

STW_DEFINE_INIT(stw_tensorflow_options, STW_TENSORFLOW_OPTIONS_INIT)

static bool looks_like_text(const stw_buffer *bytes) {
    enum { SAMPLE = 512 };
    for (size_t i = 0; i < bytes->count && i < SAMPLE; i++)
        if (bytes->items[i] < ' ' && !isspace(bytes->items[i])) return false;
    return true;
}

static stw_status *refuse_text(void) {
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "it is text, and Steward reads only binary models; write it with "
                             "as_text=False");
}

static stw_status *refuse_bytes(const char *expected) {
    return stw_status_format(STW_DATA_LOSS,
                             "it is damaged, or is not %s; copy or export it again (for a .keras "
                             "or .h5 file, with steward_keras.export())",
                             expected);
}

static stw_status *import_graph(stw_tf_model *model, ProtobufCBinaryData bytes) {
    TF_Status *outcome = TF_NewStatus();
    TF_ImportGraphDefOptions *options = TF_NewImportGraphDefOptions();
    TF_GraphImportGraphDef(model->graph, &(TF_Buffer){.data = bytes.data, .length = bytes.len},
                           options, outcome);
    TF_DeleteImportGraphDefOptions(options);
    STW_TRY(stw_status_annotate(stw_tf_status(outcome), "TensorFlow %s refuses its graph",
                                TF_Version()));
    return stw_tf_find_variables(model);
}

/* `bytes` encode `graph`, whose devices this may change. */
static stw_status *place_and_import(stw_tf_model *model, Stw__GraphDef *graph,
                                    ProtobufCBinaryData bytes) {
    bool has_changed = stw_tf_drop_function_tasks(graph);
    if (!has_changed && !model->cluster) return import_graph(model, bytes);
    stw_buffer placed = {0};
    stw_status *status = model->cluster ? stw_tf_place_graph(model, graph, &placed)
                                        : stw_proto_pack(&graph->base, &placed);
    if (!status) status = import_graph(model, stw_proto_bytes(placed.items, placed.count));
    stw_buffer_free(&placed);
    return status;
}

/* Loads the graph, and then the model's `meta` if it has one. */
static stw_status *load(stw_tf_model *model, ProtobufCBinaryData bytes, const char *expected) {
    Stw__GraphDef *graph = stw__graph_def__unpack(NULL, bytes.len, bytes.data);
    bool is_graph = graph && graph->n_node > 0 && *graph->node[0]->op;
    stw_status *status = is_graph ? place_and_import(model, graph, bytes) : refuse_bytes(expected);
    if (!status && model->meta) {
        status = stw_tf_load_collections(model);
        if (!status) status = stw_tf_load_saver(model, graph);
        if (!status) status = stw_tf_load_saved_model(model, graph);
    }
    stw_proto_free(graph);
    return status;
}

/* Gives the tags as "a,b", from the model's pool. */
static char *join_tags(stw_tf_model *model, const Stw__MetaGraphDef__Info *info) {
    char *text = "";
    for (size_t i = 0; text && info && i < info->n_tag; i++)
        text = STW_TF_TEXT(&model->pool, "%s%s%s", text, i ? "," : "", info->tag[i]);
    return text;
}

static bool has_tags(const Stw__MetaGraphDef__Info *info, const char *tags) {
    size_t matched = 0;
    for (size_t length; *tags; tags += length + (tags[length] == ','), matched++) {
        length = strcspn(tags, ",");
        bool found = false;
        for (size_t i = 0; info && i < info->n_tag; i++)
            found |= strlen(info->tag[i]) == length && strncmp(info->tag[i], tags, length) == 0;
        if (!found) return false;
    }
    return matched == (info ? info->n_tag : 0);
}

static stw_status *pick_graph(stw_tf_model *model, const Stw__SavedModel *saved, const char *tags) {
    const char *choices = "";
    for (size_t i = 0; i < saved->n_meta_graph; i++) {
        if (has_tags(saved->meta_graph[i]->info, tags)) {
            model->meta = saved->meta_graph[i];
            return NULL;
        }
        const char *choice = join_tags(model, saved->meta_graph[i]->info);
        if (choice) choices = STW_TF_TEXT(&model->pool, "%s%s'%s'", choices, i ? ", " : "", choice);
        if (!choice || !choices) return stw_out_of_memory();
    }
    return stw_status_format(STW_NOT_FOUND, "it has no graph with the tags '%s'; it has %s", tags,
                             choices);
}

static stw_status *unpack_file(stw_tf_model *model, const ProtobufCMessageDescriptor *type,
                               ProtobufCBinaryData bytes, const char *expected, void **out) {
    stw_status *status = stw_tf_unpack(model, type, bytes, out);
    if (stw_status_code(status) != STW_DATA_LOSS) return status;
    stw_status_free(status);
    return refuse_bytes(expected);
}

static stw_status *check_weights(const char *bundle) {
    stw_path index;
    struct stat info;
    STW_TRY(stw_path_format(&index, "%s.index", bundle));
    return stw_status_annotate(stw_fs_stat(index.text, &info),
                               "its weights are missing, so copy the whole directory");
}

static stw_status *load_saved_model(stw_tf_model *model, const char *file,
                                    ProtobufCBinaryData bytes, const char *tags) {
    stw_path absolute, directory;
    STW_TRY(stw_path_absolute(file, &absolute));
    STW_TRY(stw_path_parent(absolute.text, &directory));
    model->origin.directory = STW_TF_TEXT(&model->pool, "%s", directory.text);
    if (!model->origin.directory) return stw_out_of_memory();

    const char *expected = "a SavedModel";
    void *unpacked;
    STW_TRY(unpack_file(model, &stw__saved_model__descriptor, bytes, expected, &unpacked));
    const Stw__SavedModel *saved = unpacked;
    if (saved->n_meta_graph == 0) return refuse_bytes(expected);
    STW_TRY(pick_graph(model, saved, tags ? tags : "serve"));
    STW_TRY(load(model, model->meta->graph, expected));
    return model->origin.bundle ? check_weights(model->origin.bundle) : NULL;
}

static stw_status *load_meta_graph(stw_tf_model *model, ProtobufCBinaryData bytes) {
    const char *expected = "a MetaGraphDef";
    void *meta;
    STW_TRY(unpack_file(model, &stw__meta_graph_def__descriptor, bytes, expected, &meta));
    model->meta = meta;
    return load(model, model->meta->graph, expected);
}

/* Gives the file that `path` stands for. */
static stw_status *find_file(const char *path, stw_path *out) {
    struct stat info;
    STW_TRY(stw_path_check_local(path));
    STW_TRY(stw_fs_stat(path, &info));
    if (!S_ISDIR(info.st_mode)) return stw_path_format(out, "%s", path);

    static const char *const names[] = {SAVED_MODEL_FILE, SAVED_MODEL_FILE "txt"};
    for (size_t i = 0; i < STW_COUNT(names); i++) {
        bool exists;
        STW_TRY(stw_path_format(out, "%s/%s", path, names[i]));
        STW_TRY(stw_fs_exists(out->text, &exists));
        if (exists) return NULL;
    }
    return stw_status_format(STW_NOT_FOUND, "the directory has no " SAVED_MODEL_FILE
                                            "; name a SavedModel, a .meta file or a GraphDef");
}

static stw_status *refuse_safetensors(void) {
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "safetensors hold weights and no graph; name a SavedModel, and give "
                             "this file as its warm start (--warm-start)");
}

static stw_status *load_path(stw_tf_model *model, const char *path, const char *tags,
                             stw_buffer *contents) {
    stw_path file;
    STW_TRY(find_file(path, &file));
    if (fnmatch("*.safetensors", file.text, 0) == 0) return refuse_safetensors();
    STW_TRY(stw_fs_read(file.text, INT_MAX, contents));
    if (contents->count == 0)
        return stw_status_format(STW_DATA_LOSS, "the file is empty; copy or export it again");
    if (looks_like_text(contents)) return refuse_text();

    ProtobufCBinaryData bytes = stw_proto_bytes(contents->items, contents->count);
    const char *name = stw_path_base(file.text), *extension = strrchr(name, '.');
    if (strcmp(name, SAVED_MODEL_FILE) == 0) return load_saved_model(model, file.text, bytes, tags);
    if (extension && strcmp(extension, ".meta") == 0) return load_meta_graph(model, bytes);
    return load(model, bytes, "a GraphDef");
}

/* Given `unplaced`, the same model as loaded for one machine, this places it on the cluster. */
static stw_status *open_model(const char *path, const stw_tensorflow_options *settings,
                              stw_tf_model *unplaced, stw_tf_model **out) {
    STW_TRY(stw_tf_model_create(TF_NewGraph(), out));
    stw_buffer contents = {0};
    stw_status *status =
        unplaced ? stw_tf_placement_begin(*out, settings->cluster, unplaced) : NULL;
    if (!status) status = load_path(*out, path, settings->tags, &contents);
    if (!status && unplaced) status = stw_tf_placement_end(*out);
    stw_buffer_free(&contents);
    if (status) stw_engine_destroy((*out)->engine);
    return status;
}

stw_status *stw_tensorflow_open(const char *path, const stw_tensorflow_options *options,
                                stw_engine **out) {
    *out = NULL;
    stw_tensorflow_options settings = STW_TENSORFLOW_OPTIONS_INIT;
    STW_TRY(STW_READ_OPTIONS(&settings, options));
    stw_tf_model *model;
    stw_status *status = open_model(path, &settings, NULL, &model);
    if (!status && stw_cluster_trains(settings.cluster)) {
        stw_tf_model *unplaced = model;
        status = open_model(path, &settings, unplaced, &model);
        stw_engine_destroy(unplaced->engine);
    }
    if (!status) *out = model->engine;
    return stw_status_annotate(status, "cannot open the model '%s'", path ? path : "");
}
