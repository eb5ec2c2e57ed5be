/* One copy of a model's state, for another thread to write out while training goes on.
 *
 * The memory is kept from one snapshot to the next, since fresh pages cost far more than the copy.
 * One thread fills it. The calls under "Copying" may then come from any. */
#ifndef STW_BASE_STAGING_H
#define STW_BASE_STAGING_H

#include <steward/tensor.h>

#include "base/export.h"

typedef struct stw_staging stw_staging;

STW_SHARED STW_MUST_USE stw_status *stw_staging_create(stw_staging **out);
STW_SHARED void stw_staging_destroy(stw_staging *staging);

/* ---- Filling ---- */

/* Empties it, and makes room for `count` tensors of `size` bytes in all. False if there is none. */
STW_SHARED bool stw_staging_reset(stw_staging *staging, size_t count, size_t size);

/* A reset that also has the pages faulted in on another thread, ahead of the first copy. */
STW_SHARED void stw_staging_warm_up(stw_staging *staging, size_t count, size_t size);

/* Adds a numeric tensor, and lends its room through `out_data`, which may be NULL. Unless `from` is
 * NULL, a copy from there is due, and the memory is borrowed until that is done. */
STW_SHARED STW_MUST_USE stw_status *stw_staging_add(stw_staging *staging,
                                                    const stw_tensor_info *info, const void *from,
                                                    void **out_data);

/* Adds, and takes, a tensor that is a copy already. */
STW_SHARED void stw_staging_adopt(stw_staging *staging, stw_tensor *tensor);

/* Lends the tensors until the next reset. */
STW_SHARED const stw_tensor *const *stw_staging_tensors(const stw_staging *staging);

/* ---- Copying ---- */

/* Returns once the copies that are due are done, helping with them on all cores. */
STW_SHARED void stw_staging_copy(stw_staging *staging);

/* The same on the calling thread alone. */
void stw_staging_help(stw_staging *staging);

/* A step that runs beside the copy promises to settle before it changes the state. If it ends
 * without `kept_promise`, nobody knows what the copy saw. */
void stw_staging_expose(stw_staging *staging);
void stw_staging_settle(stw_staging *staging, bool kept_promise);

/* For the writer: copies, and waits for an exposure to be settled. False if the copy is spoiled. */
bool stw_staging_await(stw_staging *staging);

#endif
