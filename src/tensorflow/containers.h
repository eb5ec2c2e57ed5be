/* A map and a memory pool. Each starts as {0}. */
#ifndef STW_TENSORFLOW_CONTAINERS_H
#define STW_TENSORFLOW_CONTAINERS_H

#include "base/memory.h"

/* From bytes, which it copies, to pointers, which it does not own. */
typedef struct stw_tf_map {
    void *root;
} stw_tf_map;

/* A key that is already there keeps its value. */
STW_MUST_USE stw_status *stw_tf_map_put(stw_tf_map *map, const void *key, size_t size, void *value);
STW_MUST_USE stw_status *stw_tf_map_put_text(stw_tf_map *map, const char *key, void *value);

/* NULL if the key is not there. */
void *stw_tf_map_get(const stw_tf_map *map, const void *key, size_t size);
void *stw_tf_map_get_text(const stw_tf_map *map, const char *key);

void stw_tf_map_free(stw_tf_map *map);

/* Memory that is freed all at once. */
typedef STW_ARRAY(void *) stw_tf_pool;

/* Takes `memory` from malloc() and lends it back. Gives NULL for NULL, or without memory. */
void *stw_tf_pool_keep(stw_tf_pool *pool, void *memory);

/* Zeroed, or NULL without memory. */
void *stw_tf_pool_allocate(stw_tf_pool *pool, size_t count, size_t size);

#define STW_TF_NEW(pool, type, count) ((type *)stw_tf_pool_allocate((pool), (count), sizeof(type)))
#define STW_TF_TEXT(pool, ...) ((char *)stw_tf_pool_keep((pool), stw_format(__VA_ARGS__)))

void stw_tf_pool_free(stw_tf_pool *pool);

#endif
