/* A run directory, opened by its one writer. It makes one change at a time. Every call but close is
 * thread-safe. */
#ifndef STW_CHECKPOINT_RUN_DIRECTORY_H
#define STW_CHECKPOINT_RUN_DIRECTORY_H

#include "checkpoint/fallback.h"
#include "checkpoint/save.h"
#include "remote/uploader.h"

typedef struct stw_run_directory stw_run_directory;

/* Takes over an existing directory or a URL, and cleans up what a kill left behind. A read-only
 * directory still opens, so that a finished run can be restored from it. */
STW_MUST_USE stw_status *stw_run_directory_open(const char *path, stw_run_directory **out);

/* No change may be under way. */
void stw_run_directory_close(stw_run_directory *directory);

/* Fails if the directory was read-only when it was opened. */
STW_MUST_USE stw_status *stw_run_directory_check_writable(const stw_run_directory *directory);

/* Lends its local path, which for a URL is in the cache. */
const char *stw_run_directory_path(const stw_run_directory *directory);

/* Lends the uploader. Returns NULL for a local directory, or if `directory` is NULL. */
stw_uploader *stw_run_directory_uploader(const stw_run_directory *directory);

/* Lends a path that exists for as long as this launch owns the directory. */
const char *stw_run_directory_marker(const stw_run_directory *directory);

/* Waits for the change under way, and then reserves the directory: other changes wait until
 * stw_run_directory_save_in_turn() has ended. Another thread may make that call. */
void stw_run_directory_take_turn(stw_run_directory *directory);
STW_MUST_USE stw_status *stw_run_directory_save_in_turn(stw_run_directory *directory,
                                                        const stw_save *save);

/* Deletes old checkpoints if the disk is too full for `save`. Call it for a save with `merge`,
 * before the parts are written. Any other save does this by itself. */
void stw_run_directory_make_room(stw_run_directory *directory, const stw_save *save);

/* Takes the turn, and saves. */
STW_MUST_USE stw_status *stw_run_directory_save(stw_run_directory *directory, const stw_save *save);

/* Applies `retention` to the checkpoints that are there. */
STW_MUST_USE stw_status *stw_run_directory_prune(stw_run_directory *directory,
                                                 const stw_retention *retention);

/* stw_mend_frozen(), once any save under way has ended. */
STW_MUST_USE stw_status *stw_run_directory_mend(stw_run_directory *directory, stw_state *state,
                                                bool verifies_first);

/* Says whether its checkpoints are saved with a `keep` of 0. */
void stw_run_directory_set_keeps_all(stw_run_directory *directory, bool keeps_all);

/* Restores and repairs, once any save under way has ended. If `search.before_step` leads to an
 * older checkpoint, the later ones are moved aside. */
STW_MUST_USE stw_status *stw_run_directory_restore(stw_run_directory *directory, stw_search search,
                                                   bool *out_found);

#endif
