/* A run directory, opened by its one writer. It holds the lock, and makes one change at a time.
 * Every call but close is thread-safe. */
#ifndef STW_CHECKPOINT_RUN_DIRECTORY_H
#define STW_CHECKPOINT_RUN_DIRECTORY_H

#include "checkpoint/fallback.h"
#include "checkpoint/save.h"

typedef struct stw_run_directory stw_run_directory;

/* Locks an existing directory, and cleans up what a kill left behind. */
STW_MUST_USE stw_status *stw_run_directory_open(const char *path, stw_run_directory **out);

/* Every background save must have been waited for. */
void stw_run_directory_close(stw_run_directory *directory);

STW_MUST_USE stw_status *stw_run_directory_save(stw_run_directory *directory, const stw_save *save);

/* stw_restore_newest(), with repairs, once any save under way has ended. */
STW_MUST_USE stw_status *stw_run_directory_restore(stw_run_directory *directory, stw_load_fn *load,
                                                   void *user, bool *out_found);

/* A save on a thread of its own. It has its turn before any later save or restore. */
typedef struct stw_background_save stw_background_save;

STW_MUST_USE stw_status *stw_run_directory_start_save(stw_run_directory *directory,
                                                      const stw_save *save,
                                                      stw_background_save **out);

bool stw_background_save_is_done(const stw_background_save *job);

/* Takes the job, waits for it, and returns its result and how long it took. */
STW_MUST_USE stw_status *stw_background_save_finish(stw_background_save *job, double *out_secs);

#endif
