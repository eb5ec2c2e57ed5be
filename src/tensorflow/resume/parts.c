#include "tensorflow/resume/parts.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/proto.h"
#include "base/tensor.h"
#include "tensorflow/node_def.h"
#include "tensorflow/resume/graph_hash.h"

/* These keep a fingerprint within the 1 MiB of an engine's record. */
enum { MAX_PARTS = 4000, MAX_NAME = 120, MAX_TEXT = 60 };

/* Hashes a name without the numbers that Keras and TensorFlow add to keep names unique. */
static uint64_t hash_name(const char *name) {
    uint64_t hash = 0;
    while (*name) {
        size_t digits = *name == '_' ? strspn(name + 1, "0123456789") : 0;
        if (digits == 0) hash = stw_tf_mix(hash, (unsigned char)*name);
        name += 1 + digits;
    }
    return hash;
}

stw_status *stw_tf_parts_add(stw_tf_parts *parts, Stw__Fingerprint__Part__Kind kind,
                             const char *name, const char *text, uint64_t hash) {
    uint64_t group = kind == STW_PART(OP)        ? stw_tf_hash_text(text)
                     : kind == STW_PART(SETTING) ? stw_tf_hash_text(name)
                                                 : hash_name(name);
    const uint64_t key[] = {kind, group, hash};
    stw_tf_part *part = stw_map_get(&parts->by_hash, key, sizeof key);
    if (part) part->count++;
    parts->is_truncated |= !part && parts->list.count == MAX_PARTS;
    if (part || parts->is_truncated) return NULL;

    STW_TRY(STW_RESERVE(&parts->list, 1));
    if (!(part = STW_TF_NEW(parts->pool, stw_tf_part, 1))) return stw_out_of_memory();
    size_t length = strlen(name);
    stw__fingerprint__part__init(part);
    part->kind = kind;
    part->name = STW_TF_TEXT(parts->pool, "%s", name + (length > MAX_NAME ? length - MAX_NAME : 0));
    part->text = STW_TF_TEXT(parts->pool, "%.*s", MAX_TEXT, text);
    part->hash = hash;
    part->group = group;
    part->count = 1;
    if (!part->name || !part->text) return stw_out_of_memory();
    parts->list.items[parts->list.count++] = part;
    return stw_map_put(&parts->by_hash, key, sizeof key, part);
}

static bool is_short_text(ProtobufCBinaryData bytes) {
    if (bytes.len > MAX_TEXT - 2) return false;
    for (size_t i = 0; i < bytes.len; i++)
        if (bytes.data[i] < ' ' || bytes.data[i] > '~') return false;
    return true;
}

/* Leaves `text` empty for a value that cannot be shown. */
static void show_scalar(const Stw__TensorValues *v, stw_description text) {
    const size_t size = sizeof(stw_description);
    if (v->n_float_val) (void)snprintf(text, size, "%.7g", v->float_val[0]);
    if (v->n_double_val) (void)snprintf(text, size, "%.15g", v->double_val[0]);
    if (v->n_int_val) (void)snprintf(text, size, "%" PRId32, v->int_val[0]);
    if (v->n_int64_val) (void)snprintf(text, size, "%" PRId64, v->int64_val[0]);
    if (v->n_bool_val) (void)snprintf(text, size, "%s", v->bool_val[0] ? "true" : "false");
    if (v->n_string_val && v->string_val[0].len && is_short_text(v->string_val[0]))
        (void)snprintf(text, size, "\"%.*s\"", (int)v->string_val[0].len, v->string_val[0].data);
}

static stw_status *show_value(const Stw__AttrValue__Tensor *tensor, stw_description text) {
    if (tensor->shape && tensor->shape->n_dim > 0) return NULL;
    stw_buffer packed = {0};
    stw_status *status = stw_proto_pack(&tensor->base, &packed);
    Stw__TensorValues *values =
        status ? NULL : stw__tensor_values__unpack(NULL, packed.count, packed.items);
    if (values) show_scalar(values, text);
    stw_proto_free(values);
    stw_buffer_free(&packed);
    return status;
}

stw_status *stw_tf_parts_add_constant(stw_tf_parts *parts, const Stw__NodeDef *node,
                                      uint64_t hash) {
    const Stw__AttrValue *value = stw_tf_attribute(node, "value");
    stw_description text = "";
    if (value && value->tensor) STW_TRY(show_value(value->tensor, text));
    return stw_tf_parts_add(parts, STW_PART(CONSTANT), node->name, text, hash);
}

stw_status *stw_tf_parts_finish(stw_tf_parts *parts, Stw__Fingerprint *out) {
    stw_map_free(&parts->by_hash);
    out->has_all_parts = !parts->is_truncated;
    if (!parts->list.items) return NULL;
    if (!(out->part = stw_tf_pool_keep(parts->pool, parts->list.items))) return stw_out_of_memory();
    out->n_part = parts->list.count;
    return NULL;
}
