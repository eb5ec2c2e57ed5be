/* Memory that is freed all at once. A pool starts as {0}. */
#ifndef STW_TENSORFLOW_POOL_H
#define STW_TENSORFLOW_POOL_H

#include "base/memory.h"

typedef STW_ARRAY(void *) stw_tf_pool;

/* Takes `memory` from malloc(), and returns it. Returns NULL if that is NULL or memory runs out. */
void *stw_tf_pool_keep(stw_tf_pool *pool, void *memory);

/* Zeroed, or NULL without memory. */
void *stw_tf_pool_allocate(stw_tf_pool *pool, size_t count, size_t size);

#define STW_TF_NEW(pool, type, count) ((type *)stw_tf_pool_allocate((pool), (count), sizeof(type)))
#define STW_TF_TEXT(pool, ...) ((char *)stw_tf_pool_keep((pool), stw_format(__VA_ARGS__)))

void stw_tf_pool_free(stw_tf_pool *pool);

#endif
