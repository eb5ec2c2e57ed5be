#include "tensorflow/containers.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

typedef struct pair {
    const void *key; /* a stored pair's follows it in memory */
    size_t size;
    void *value;
} pair;

static int compare_pairs(const void *left, const void *right) {
    const pair *a = left, *b = right;
    if (a->size != b->size) return a->size < b->size ? -1 : 1;
    return memcmp(a->key, b->key, a->size);
}

stw_status *stw_tf_map_put(stw_tf_map *map, const void *key, size_t size, void *value) {
    pair *added = malloc(sizeof *added + size);
    if (!added) return stw_out_of_memory();
    *added = (pair){memcpy(added + 1, key, size), size, value};
    pair **stored = tsearch(added, &map->root, compare_pairs);
    if (!stored || *stored != added) free(added);
    return stored ? NULL : stw_out_of_memory();
}

stw_status *stw_tf_map_put_text(stw_tf_map *map, const char *key, void *value) {
    return stw_tf_map_put(map, key, strlen(key), value);
}

void *stw_tf_map_get(const stw_tf_map *map, const void *key, size_t size) {
    pair **found = tfind(&(pair){key, size, NULL}, &map->root, compare_pairs);
    return found ? (*found)->value : NULL;
}

void *stw_tf_map_get_text(const stw_tf_map *map, const char *key) {
    return stw_tf_map_get(map, key, strlen(key));
}

void stw_tf_map_free(stw_tf_map *map) {
    tdestroy(map->root, free);
    map->root = NULL;
}

void *stw_tf_pool_keep(stw_tf_pool *pool, void *memory) {
    stw_status *status = STW_RESERVE(pool, 1);
    if (!status) return pool->items[pool->count++] = memory;
    stw_status_free(status);
    free(memory);
    return NULL;
}

void *stw_tf_pool_allocate(stw_tf_pool *pool, size_t count, size_t size) {
    return stw_tf_pool_keep(pool, calloc(count ? count : 1, size));
}

void stw_tf_pool_free(stw_tf_pool *pool) {
    for (size_t i = 0; i < pool->count; i++) free(pool->items[i]);
    free(pool->items);
    *pool = (stw_tf_pool){0};
}
