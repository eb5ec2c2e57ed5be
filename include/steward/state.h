/* State whose entries come and go, and loading a run's state without a loop. */
#ifndef STEWARD_STATE_H
#define STEWARD_STATE_H

#include <steward/tensor.h>

STW_BEGIN_DECLS

/* ---- Collections: see stw_loop_track_collection(). Names here leave out the prefix. ---- */

/* It is lent for the length of a callback, on that callback's thread. */
typedef struct stw_listing stw_listing;

/* Adds the row-major array at `data`, which must stay there until the call on the loop that led to
 * the callback has returned. The name and the shape are copied. */
STW_API STW_MUST_USE stw_status *stw_listing_add(stw_listing *listing, const char *name,
                                                 stw_dtype dtype, void *data, int rank,
                                                 const int64_t *dims);

/* Adds each entry that the collection has now, and changes nothing. */
typedef stw_status *stw_list_fn(void *user, stw_listing *listing);

/* Makes the collection hold just the `stored` entries, which it borrows, in their types and shapes.
 * Steward then lists it, and fills them. */
typedef stw_status *stw_prepare_fn(void *user, const stw_tensor_info *stored, size_t count);

/* ---- Loading ---- */

/* The tensor `name`, and the caller's row-major array for it. */
typedef struct stw_load_target {
    const char *name;
    stw_dtype dtype;
    void *data;
    int rank;
    const int64_t *dims;
} stw_load_target;

typedef enum stw_load_choice {
    STW_LOAD_LATEST =
        0,             /* of a run, the one that it would resume; or whatever else the path names */
    STW_LOAD_BEST = 1, /* of a run */
} stw_load_choice;

/* Fills all of the targets, which it borrows, from one checkpoint, and checks their types, shapes
 * and checksums. `path` is a run directory, a checkpoint's prefix, a SavedModel or safetensors. It
 * takes no lock and changes no file. After a failure the arrays hold anything. `out_step` may be
 * NULL, and gets -1 if the step is unknown. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_load(const char *path, stw_load_choice choice,
                                          const stw_load_target *targets, size_t count,
                                          int64_t *out_step);

STW_END_DECLS

#endif
