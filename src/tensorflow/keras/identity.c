#include "tensorflow/keras/identity.h"

#include <jansson.h>
#include <string.h>

#include "base/proto.h"

typedef Stw__TrackableObjectGraph__Object object;

static const char *const roles[] = {"weight", "vocabulary", "slot", "optimizer",
                                    "seed",   "metric",     "other"};

/* ---- Entries ---- */

static const char *weight_title(const stw_keras_entry *entry, stw_tf_pool *pool) {
    return STW_TF_TEXT(pool, "%s%s%s", entry->layer, *entry->layer ? "/" : "", entry->name);
}

const char *stw_keras_entry_title(const stw_keras_entry *entry, stw_tf_pool *pool) {
    const char *owner = entry->weight ? weight_title(entry->weight, pool) : entry->optimizer;
    switch (entry->role) {
    case STW_KERAS_SLOT:
    case STW_KERAS_OPTIMIZER:
        return owner ? STW_TF_TEXT(pool, "%s of %s", entry->name, owner) : NULL;
    case STW_KERAS_METRIC: return STW_TF_TEXT(pool, "metric %s", entry->name);
    default: return weight_title(entry, pool);
    }
}

const stw_keras_entry *stw_keras_entry_at(const stw_keras_identity *identity, const char *key) {
    for (size_t i = 0; i < identity->count; i++)
        if (strcmp(identity->entries[i].key, key) == 0) return &identity->entries[i];
    return NULL;
}

stw_status *stw_keras_count_steps(const stw_keras_identity *identity, const stw_keras_entry *entry,
                                  double *out) {
    *out = 0;
    if (entry->role != STW_KERAS_OPTIMIZER || strcmp(entry->name, "iteration") != 0) return NULL;
    stw_tensor *count;
    STW_TRY(stw_bundle_read(identity->bundle, entry->key, &count));
    *out = stw_tensor_number(count, 0);
    stw_tensor_destroy(count);
    return NULL;
}

stw_status *stw_keras_count_main_steps(const stw_keras_identity *identity, double *out) {
    *out = 0;
    STW_KERAS_FOR_EACH (entry, identity) {
        if (*out == 0 && strcmp(entry->optimizer, "optimizer") == 0)
            STW_TRY(stw_keras_count_steps(identity, entry, out));
    }
    return NULL;
}

const stw_keras_entry *stw_keras_average_of(const stw_keras_identity *identity,
                                            const stw_keras_entry *weight) {
    STW_KERAS_FOR_EACH (slot, identity) {
        if (slot->is_final && slot->weight == weight) return slot;
    }
    return NULL;
}

/* ---- The object graph ---- */

static const object *object_at(const stw_keras_identity *self, uint32_t id) {
    return id < self->objects->n_node ? self->objects->node[id] : NULL;
}

static const object *child_of(const stw_keras_identity *self, const object *parent,
                              const char *name) {
    for (size_t i = 0; parent && i < parent->n_child; i++)
        if (strcmp(parent->child[i]->name, name) == 0)
            return object_at(self, parent->child[i]->node_id);
    return NULL;
}

static stw_keras_entry entry_for(const stw_keras_identity *self, uint32_t id) {
    const object *variable = object_at(self, id);
    bool is_saved =
        variable && variable->n_value > 0 && stw_bundle_find(self->bundle, variable->value[0]->key);
    const char *key = is_saved ? variable->value[0]->key : "";
    const char *full_name = is_saved ? variable->value[0]->full_name : "";
    return (stw_keras_entry){STW_KERAS_OTHER, key, full_name, "", "", "", "", .digest = ""};
}

/* ---- Descriptions ---- */

static stw_status *refuse(const char *text) {
    return stw_status_format(STW_UNIMPLEMENTED,
                             "cannot understand the description of a variable, %s; use the "
                             "steward_keras of this release",
                             text);
}

static stw_status *read_text(stw_keras_identity *self, const json_t *from, const char *field,
                             const char **out) {
    const char *text = json_string_value(json_object_get(from, field));
    if (text) *out = STW_TF_TEXT(&self->pool, "%s", text);
    return *out ? NULL : stw_out_of_memory();
}

static stw_status *read_fields(stw_keras_identity *self, const json_t *from, stw_keras_entry *out) {
    const char *role = json_string_value(json_object_get(from, "role"));
    for (size_t i = 0; role && i < STW_COUNT(roles); i++)
        if (strcmp(role, roles[i]) == 0) out->role = (stw_keras_role)i;
    STW_TRY(read_text(self, from, "name", &out->name));
    STW_TRY(read_text(self, from, "layer", &out->layer));
    STW_TRY(read_text(self, from, "optimizer", &out->optimizer));
    STW_TRY(read_text(self, from, "kind", &out->kind));
    STW_TRY(read_text(self, from, "digest", &out->digest));
    out->is_constant = json_is_true(json_object_get(from, "constant"));
    out->is_copy = json_is_true(json_object_get(from, "copy"));
    out->is_final = json_is_true(json_object_get(from, "final"));

    const json_t *automatic = json_object_get(from, "automatic");
    for (size_t i = 0; i < json_array_size(automatic); i++) {
        const char *stem = json_string_value(json_array_get(automatic, i));
        if (stem && !stw_names_contain(&self->automatic, stem))
            STW_TRY(stw_names_add(&self->automatic, stem));
    }
    return NULL;
}

/* Returns the entry whose index is in `field`, or NULL. */
static stw_keras_entry *numbered(const stw_keras_identity *self, const json_t *from,
                                 const char *field) {
    const json_t *number = json_object_get(from, field);
    size_t index = (size_t)json_integer_value(number);
    return json_is_integer(number) && index < self->count ? &self->entries[index] : NULL;
}

static stw_status *read_description(stw_keras_identity *self, const json_t *from,
                                    const Stw__SavedObjectGraph__Child *edge) {
    stw_keras_entry *entry = numbered(self, from, "id");
    if (!entry || entry->key) return refuse(edge->name);
    *entry = entry_for(self, edge->node_id);
    STW_TRY(read_fields(self, from, entry));
    if (entry->role == STW_KERAS_SLOT && !(entry->weight = numbered(self, from, "weight")))
        return refuse(edge->name);
    return (entry->role == STW_KERAS_VOCABULARY) == !*entry->key ? NULL : refuse(edge->name);
}

static stw_status *read_descriptions(stw_keras_identity *self, const object *edges) {
    self->is_described = self->is_from_exporter = true;
    self->entries = STW_TF_NEW(&self->pool, stw_keras_entry, self->count = edges->n_child);
    if (!self->entries) return stw_out_of_memory();
    for (size_t i = 0; i < self->count; i++) {
        json_t *description = json_loads(edges->child[i]->name, 0, NULL);
        stw_status *status = read_description(self, description, edges->child[i]);
        json_decref(description);
        STW_TRY(status);
    }
    return NULL;
}

/* ---- Checkpoints without descriptions, which only list their variables ---- */

static stw_status *read_lists(stw_keras_identity *self, const object *root) {
    static const char *const exported[] = {"weights", "seeds", "optimizer", "metrics", "others"};
    self->is_from_exporter = true;
    for (size_t i = 0; i < STW_COUNT(exported); i++)
        self->is_from_exporter &= child_of(self, root, exported[i]) != NULL;

    self->entries = STW_TF_NEW(&self->pool, stw_keras_entry, self->objects->n_node);
    if (!self->entries) return stw_out_of_memory();
    for (size_t i = 0; i < (self->is_from_exporter ? STW_COUNT(exported) : 1); i++) {
        const object *list =
            child_of(self, root, self->is_from_exporter ? exported[i] : "variables");
        for (size_t j = 0; list && j < list->n_child && self->count < self->objects->n_node; j++) {
            stw_keras_entry entry = entry_for(self, list->child[j]->node_id);
            if (*entry.key) self->entries[self->count++] = entry;
        }
    }
    return stw_keras_infer(self);
}

static stw_status *read_objects(stw_keras_identity *self) {
    stw_tensor *tensor;
    STW_TRY(stw_bundle_read(self->bundle, STW_TF_OBJECT_GRAPH, &tensor));
    const stw_bytes *bytes = stw_tensor_data(tensor);
    if (stw_tensor_dtype(tensor) == STW_STRING && stw_tensor_count(tensor) == 1)
        self->objects =
            stw__trackable_object_graph__unpack(NULL, bytes->size, (const uint8_t *)bytes->data);
    stw_tensor_destroy(tensor);
    if (self->objects) return NULL;
    return stw_status_format(STW_INTERNAL, "cannot decode its " STW_TF_OBJECT_GRAPH);
}

stw_status *stw_keras_identity_read(const stw_bundle *bundle, stw_keras_identity *out) {
    *out = (stw_keras_identity){.bundle = bundle};
    if (!stw_bundle_find(bundle, STW_TF_OBJECT_GRAPH)) return NULL;
    STW_TRY(read_objects(out));
    const object *root = object_at(out, 0);
    const object *edges = child_of(out, child_of(out, root, "steward"), "variables");
    return edges ? read_descriptions(out, edges) : read_lists(out, root);
}

void stw_keras_identity_free(stw_keras_identity *identity) {
    stw_names_free(&identity->automatic);
    stw_proto_free(identity->objects);
    stw_tf_pool_free(&identity->pool);
    *identity = (stw_keras_identity){0};
}
