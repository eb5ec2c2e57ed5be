/* Lists the checkpoints of a run directory, and rewinds a run to one of them. Listing takes no lock
 * and changes nothing, so it works on a live run, whose older checkpoints may vanish at any time.
 * Every call is thread-safe. */
#ifndef STEWARD_RUN_DIRECTORY_H
#define STEWARD_RUN_DIRECTORY_H

#include <steward/tensor.h>

STW_BEGIN_DECLS

/* Why training did not go on after a checkpoint. Every value but the first two means that the run
 * is finished. */
typedef enum stw_run_end {
    STW_RUN_NOT_ENDED = 0, /* or the checkpoint does not say */
    STW_RUN_PREEMPTED = 1,
    STW_RUN_AT_LAST_STEP = 2,
    STW_RUN_OUT_OF_INPUT = 3,
    STW_RUN_OUT_OF_PATIENCE = 4,
    STW_RUN_STOPPED = 5, /* by stw_loop_stop(), or by a hook */
} stw_run_end;

typedef struct stw_checkpoint_info {
    const char *prefix;       /* the directory as it was given, and the checkpoint's name */
    const stw_status *damage; /* why it does not open, or NULL; stw_bundle_verify() looks deeper */
    bool listed;              /* in the state file, and so subject to retention */
    int64_t step;             /* -1 if unknown */
    double wall_time;         /* when it was saved, in Unix seconds */
    int best_rank;            /* 1 for the best by `metric`, and so on; 0 if it is not among them */
    const char *metric;       /* NULL unless it has a rank */
    double metric_value;
    stw_run_end end;
} stw_checkpoint_info;

typedef struct stw_checkpoint_list stw_checkpoint_list;

/* Gives a list that the caller owns. A directory that does not exist has no checkpoints. For a URL
 * the prefixes are URLs too, which stw_load() and stw_saver_restore() take. */
STW_API STW_MUST_USE stw_status *stw_checkpoint_list_read(const char *directory,
                                                          stw_checkpoint_list **out);

/* Takes and frees the list, once no other thread uses it. */
STW_API void stw_checkpoint_list_destroy(stw_checkpoint_list *list);

/* Lends checkpoint `index`, or NULL past the last. They come in the order that a restore tries
 * them: the listed ones and then the others, each from the newest. */
STW_API const stw_checkpoint_info *stw_checkpoint_list_at(const stw_checkpoint_list *list,
                                                          size_t index);

/* Lends the first checkpoint that opens, or NULL. */
STW_API const stw_checkpoint_info *stw_checkpoint_list_latest(const stw_checkpoint_list *list);

/* Lends the best-ranked checkpoint that opens, or NULL. */
STW_API const stw_checkpoint_info *stw_checkpoint_list_best(const stw_checkpoint_list *list);

/* Lends the reason why the `checkpoint` state file was of no use, or NULL: STW_NOT_FOUND if there
 * is none, STW_INVALID_ARGUMENT if it is empty, STW_DATA_LOSS if it is garbled. */
STW_API const stw_status *stw_checkpoint_list_state_error(const stw_checkpoint_list *list);

/* Lends the name and the bytes of entry `index` of what stw_engine_track() added to the latest
 * checkpoint, or gives NULL past the last. */
STW_API const char *stw_checkpoint_list_tracked(const stw_checkpoint_list *list, size_t index,
                                                stw_bytes *out_bytes);

/* Returns whether a run was using the directory, or was killed while using it. Only trying the lock
 * could tell which, and that might make a starting run fail. */
STW_API bool stw_checkpoint_list_is_claimed(const stw_checkpoint_list *list);

/* For stw_run_rewind(): the step of the best checkpoint. */
#define STW_BEST_STEP (-2)

/* Makes the checkpoint of `step`, or the best for STW_BEST_STEP, the one that the run goes on from,
 * even if the run was finished. The later ones move into a new folder `abandoned-N`, and the curves
 * end at that step. The change to the checkpoints is atomic, even across a kill. The call fails if
 * the run is live, except in object storage, where it stops that run. `out_step` may be NULL. */
STW_API STW_MUST_USE stw_status *stw_run_rewind(const char *directory, int64_t step,
                                                int64_t *out_step);

STW_END_DECLS

#endif
