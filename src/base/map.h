/* An ordered map from bytes, which it copies, to pointers, which it does not own. It starts as {0}.
 * Any number of threads may read a map at once, but a change needs exclusive access. */
#ifndef STW_BASE_MAP_H
#define STW_BASE_MAP_H

#include <steward/tensor.h>

#include "base/status.h"

typedef struct stw_map {
    void *root;
} stw_map;

/* The order of keys: by memcmp(), with a prefix before the longer key. */
int stw_key_compare(stw_bytes a, stw_bytes b);

/* A key that is already there keeps its value. */
STW_SHARED STW_MUST_USE stw_status *stw_map_put(stw_map *map, const void *key, size_t size,
                                                void *value);
STW_SHARED STW_MUST_USE stw_status *stw_map_put_text(stw_map *map, const char *key, void *value);

void stw_map_remove(stw_map *map, const void *key, size_t size);

/* NULL if the key is not there. */
STW_SHARED void *stw_map_get(const stw_map *map, const void *key, size_t size);
STW_SHARED void *stw_map_get_text(const stw_map *map, const char *key);

typedef stw_status *stw_map_visit_fn(void *user, stw_bytes key, void *value);

/* Visits the entries in the order of their keys' bytes, until one visit fails. */
STW_SHARED STW_MUST_USE stw_status *stw_map_each(const stw_map *map, stw_map_visit_fn *visit,
                                                 void *user);

STW_SHARED void stw_map_free(stw_map *map);

typedef void stw_map_release_fn(void *value);

/* These also call `release`, or free(), on each value. */
STW_SHARED void stw_map_free_with(stw_map *map, stw_map_release_fn *release);
STW_SHARED void stw_map_free_with_values(stw_map *map);

#endif
