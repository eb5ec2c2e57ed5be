/* An ordered map from bytes, which it copies, to pointers, which it does not own. It starts as {0}.
 * Any number of threads may read one; a thread that changes it must be alone. */
#ifndef STW_BASE_MAP_H
#define STW_BASE_MAP_H

#include <steward/tensor.h>

#include "base/status.h"

typedef struct stw_map {
    void *root;
} stw_map;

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
