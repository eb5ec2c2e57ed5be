/* State whose entries come and go, and loading a run's state without a loop. */
#ifndef STEWARD_STATE_H
#define STEWARD_STATE_H

#include <steward/bundle.h>
#include <steward/device.h>

STW_BEGIN_DECLS

/* ---- Collections: see stw_loop_track_collection(). Names here leave out the prefix. ---- */

/* It is lent for the length of a callback, on that callback's thread. */
typedef struct stw_listing stw_listing;

/* Adds the row-major array at `data`, which must stay there until the call on the loop that led to
 * the callback has returned. The name and the shape are copied. An entry with an empty name is
 * stored under the prefix, less a final slash. */
STW_API STW_MUST_USE stw_status *stw_listing_add(stw_listing *listing, const char *name,
                                                 stw_dtype dtype, void *data, int rank,
                                                 const int64_t *dims);

/* The same for the entries of a shared collection that are not just a rank's own. The first two
 * are as stw_loop_track_replica() and stw_loop_track_shard(). A portable entry may differ among the
 * ranks, as batch norm's statistics do. On another number of ranks, all get that of rank 0. */
STW_API STW_MUST_USE stw_status *stw_listing_add_replica(stw_listing *listing, const char *name,
                                                         stw_dtype dtype, void *data, int rank,
                                                         const int64_t *dims);
STW_API STW_MUST_USE stw_status *stw_listing_add_shard(stw_listing *listing, const char *name,
                                                       stw_dtype dtype, void *data, int rank,
                                                       const int64_t *whole_dims,
                                                       const int64_t *offsets, const int64_t *dims);
STW_API STW_MUST_USE stw_status *stw_listing_add_portable(stw_listing *listing, const char *name,
                                                          stw_dtype dtype, void *data, int rank,
                                                          const int64_t *dims);

/* Says that the `data` of the entry that was added last is a buffer of `device`, which is copied.
 * With `marks_updates`, only work on that device's queue may then change it or free it. */
STW_API STW_MUST_USE stw_status *stw_listing_set_device(stw_listing *listing,
                                                        const stw_device *device);

/* Promises that the entry that was added last stays in place and unchanged until the next
 * stw_loop_before_update(). With `marks_updates`, a save then copies it beside the step. */
STW_API void stw_listing_allow_overlap(stw_listing *listing);

typedef enum stw_purpose {
    STW_TO_READ = 0,       /* as for a save */
    STW_TO_RESTORE = 1,    /* after `prepare` */
    STW_TO_WARM_START = 2, /* it fills those of the entries that its source has */
} stw_purpose;

/* What the entries are listed for, which matters to a collection that lists copies. */
STW_API stw_purpose stw_listing_purpose(const stw_listing *listing);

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

/* `bundle` is lent for the call. `step` is -1 if it is unknown. */
typedef stw_status *stw_read_fn(void *user, const stw_bundle *bundle, int64_t step);

/* As stw_load(), for a caller that does not know the tensors. If `read` passes on the error of a
 * damaged checkpoint, it may be called again with another. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_load_with(const char *path, stw_load_choice choice,
                                               stw_read_fn *read, void *user);

STW_END_DECLS

#endif
