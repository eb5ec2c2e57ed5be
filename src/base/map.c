/* The C library's balanced tree does the work. */
#include "base/map.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    stw_bytes key; /* in a stored pair, the bytes follow the struct */
    void *value;
} pair;

int stw_key_compare(stw_bytes a, stw_bytes b) {
    size_t common = a.size < b.size ? a.size : b.size;
    int order = common > 0 ? memcmp(a.data, b.data, common) : 0;
    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}

static int compare_pairs(const void *a, const void *b) {
    return stw_key_compare(((const pair *)a)->key, ((const pair *)b)->key);
}

stw_status *stw_map_put(stw_map *map, const void *key, size_t size, void *value) {
    pair *added = malloc(sizeof *added + size);
    if (!added) return stw_out_of_memory();
    if (size > 0) memcpy(added + 1, key, size);
    *added = (pair){{(const char *)(added + 1), size}, value};
    pair **stored = tsearch(added, &map->root, compare_pairs);
    if (!stored || *stored != added) free(added);
    return stored ? NULL : stw_out_of_memory();
}

stw_status *stw_map_put_text(stw_map *map, const char *key, void *value) {
    return stw_map_put(map, key, strlen(key), value);
}

void stw_map_remove(stw_map *map, const void *key, size_t size) {
    pair **found = tfind(&(pair){{key, size}, NULL}, &map->root, compare_pairs);
    if (!found) return;
    pair *removed = *found;
    tdelete(removed, &map->root, compare_pairs);
    free(removed);
}

void *stw_map_get(const stw_map *map, const void *key, size_t size) {
    pair **found = tfind(&(pair){{key, size}, NULL}, &map->root, compare_pairs);
    return found ? (*found)->value : NULL;
}

void *stw_map_get_text(const stw_map *map, const char *key) {
    return stw_map_get(map, key, strlen(key));
}

typedef struct {
    stw_map_visit_fn *visit;
    void *user;
    stw_status *status;
} walk;

static void visit_node(const void *node, VISIT when, void *user) {
    walk *self = user;
    const pair *entry = *(const pair *const *)node;
    bool is_in_order = when == postorder || when == leaf; /* <search.h>'s word for in-order */
    if (is_in_order && !self->status)
        self->status = self->visit(self->user, entry->key, entry->value);
}

stw_status *stw_map_each(const stw_map *map, stw_map_visit_fn *visit, void *user) {
    walk self = {visit, user, NULL};
    twalk_r(map->root, visit_node, &self);
    return self.status;
}

void stw_map_free(stw_map *map) {
    tdestroy(map->root, free);
    map->root = NULL;
}

static stw_status *release_value(void *release, stw_bytes key, void *value) {
    (void)key;
    (*(stw_map_release_fn **)release)(value);
    return NULL;
}

void stw_map_free_with(stw_map *map, stw_map_release_fn *release) {
    twalk_r(map->root, visit_node, &(walk){release_value, (void *)&release, NULL});
    stw_map_free(map);
}

void stw_map_free_with_values(stw_map *map) {
    stw_map_free_with(map, free);
}
