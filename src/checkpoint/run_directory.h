/* A run directory, opened by its one writer. It makes one change at a time. Every call but close is
 * thread-safe. */
#ifndef STW_CHECKPOINT_RUN_DIRECTORY_H
#define STW_CHECKPOINT_RUN_DIRECTORY_H

#include "checkpoint/fallback.h"
#include "checkpoint/save.h"
#include "remote/uploader.h"

typedef struct stw_run_directory stw_run_directory;

/* Takes an existing directory or a URL over, and cleans up what a kill left behind. One that cannot
 * be written still opens, so that a finished run can be restored from it. */
STW_MUST_USE stw_status *stw_run_directory_open(const char *path, stw_run_directory **out);

/* No change may be under way. */
void stw_run_directory_close(stw_run_directory *directory);

/* Fails if it could not be written from the start. */
STW_MUST_USE stw_status *stw_run_directory_check_writable(const stw_run_directory *directory);

/* Lends its local path, which for a URL is in the cache. */
const char *stw_run_directory_path(const stw_run_directory *directory);

/* Lends what uploads each change. NULL for a local directory, and for no `directory`. */
stw_uploader *stw_run_directory_uploader(const stw_run_directory *directory);

/* Lends a path that exists for as long as this launch owns the directory. */
const char *stw_run_directory_marker(const stw_run_directory *directory);

/* Waits for the change under way. Later ones then wait for stw_run_directory_save_in_turn(), which
 * another thread may call. */
void stw_run_directory_take_turn(stw_run_directory *directory);
STW_MUST_USE stw_status *stw_run_directory_save_in_turn(stw_run_directory *directory,
                                                        const stw_save *save);

/* For a save with `merge`, before its parts are written. Any other makes room by itself. */
void stw_run_directory_make_room(stw_run_directory *directory, const stw_save *save);

/* Takes the turn, and saves. */
STW_MUST_USE stw_status *stw_run_directory_save(stw_run_directory *directory, const stw_save *save);

/* Applies `retention` to the checkpoints that are there. */
STW_MUST_USE stw_status *stw_run_directory_prune(stw_run_directory *directory,
                                                 const stw_retention *retention);

/* stw_mend_frozen(), once any save under way has ended. */
STW_MUST_USE stw_status *stw_run_directory_mend(stw_run_directory *directory, stw_state *state,
                                                bool reads_first);

/* Says that its checkpoints are saved with a `keep` of 0, or not. */
void stw_run_directory_set_keeps_all(stw_run_directory *directory, bool keeps_all);

/* Restores with repairs, once any save under way has ended. Going back sets the later checkpoints
 * aside. */
STW_MUST_USE stw_status *stw_run_directory_restore(stw_run_directory *directory, stw_search search,
                                                   bool *out_found);

#endif
