/* Collections, whose arrays change from step to step, and loading a run's state without a loop. */
#ifndef STEWARD_STATE_H
#define STEWARD_STATE_H

#include <steward/bundle.h>
#include <steward/device.h>

STW_BEGIN_DECLS

/* ---- Collections: see stw_loop_track_collection(). An entry is one named array, and its name here
 * omits the collection's prefix. ---- */

/* The list of entries that a stw_list_fn fills. It is lent for the length of the callback, and only
 * the callback's thread may use it. */
typedef struct stw_listing stw_listing;

/* Adds the row-major array at `data`, which is borrowed until the loop function that invoked the
 * callback returns. Copies the name and the shape. An entry with an empty name is stored under the
 * prefix itself, without any final slash. */
STW_API STW_MUST_USE stw_status *stw_listing_add(stw_listing *listing, const char *name,
                                                 stw_dtype dtype, void *data, int rank,
                                                 const int64_t *dims);

/* As stw_listing_add(), for the entries of a shared collection that do not belong to one rank
 * alone. Replicas and shards are as in stw_loop_track_replica() and stw_loop_track_shard(). A
 * portable entry may differ among the ranks, as batch norm's statistics do. If the run resumes on a
 * different number of ranks, every rank gets the value of rank 0. */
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

/* Declares that the `data` of the last added entry is in the memory of `device`. Copies `device`.
 * With `marks_updates`, only work on that device's queue may then change or free the buffer. */
STW_API STW_MUST_USE stw_status *stw_listing_set_device(stw_listing *listing,
                                                        const stw_device *device);

/* Promises that the last added entry stays in place and unchanged until the next
 * stw_loop_before_update(). With `marks_updates`, a save then copies it while the next step
 * runs. */
STW_API void stw_listing_allow_overlap(stw_listing *listing);

typedef enum stw_purpose {
    STW_TO_READ = 0,       /* Steward reads the entries, as a save does */
    STW_TO_RESTORE = 1,    /* Steward fills the entries, after `prepare` */
    STW_TO_WARM_START = 2, /* Steward fills the entries that the warm start's source has */
} stw_purpose;

/* Returns why the entries are being listed. This matters to a collection that lists copies of its
 * state, since it must copy them back after they are filled. */
STW_API stw_purpose stw_listing_purpose(const stw_listing *listing);

/* Adds each entry that the collection has now to `listing`. It must not change the collection. */
typedef stw_status *stw_list_fn(void *user, stw_listing *listing);

/* Makes the collection hold exactly the `stored` entries, with their types and shapes. `stored` is
 * lent for the call. Steward then lists the collection and fills its entries. */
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
    /* The checkpoint that a run would resume from, or whatever else the path names. */
    STW_LOAD_LATEST = 0,
    /* The run's best checkpoint by its metric. */
    STW_LOAD_BEST = 1,
} stw_load_choice;

/* Fills all of the targets from one checkpoint, and checks their types, shapes and checksums.
 * `path` is a run directory, a checkpoint's prefix, a SavedModel or safetensors. The call takes no
 * lock and changes no file. After a failure the arrays' contents are undefined. `out_step` may be
 * NULL, and gets -1 if the step is unknown. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_load(const char *path, stw_load_choice choice,
                                          const stw_load_target *targets, size_t count,
                                          int64_t *out_step);

/* `bundle` is lent for the call. `step` is -1 if it is unknown. */
typedef stw_status *stw_read_fn(void *user, const stw_bundle *bundle, int64_t step);

/* As stw_load(), for a caller that does not know the tensors. It opens the checkpoint and calls
 * `read`. If `read` returns the error of a damaged checkpoint, `read` may be called again with
 * another checkpoint. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_load_with(const char *path, stw_load_choice choice,
                                               stw_read_fn *read, void *user);

STW_END_DECLS

#endif
