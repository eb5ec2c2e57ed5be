/* Tracks and kills all descendants of this process, for `steward check`. */
#ifndef STW_CLI_PROCESS_TREE_H
#define STW_CLI_PROCESS_TREE_H

#include <signal.h>
#include <sys/types.h>

#include "base/path.h"

/* Forks, and returns only in the child, with `signals` blocked. The parent passes those signals on,
 * and exits as the child does. If the parent is killed, the child gets SIGTERM, and so can still
 * clean up. The child adopts its orphaned descendants. `signals` must include SIGCHLD. */
STW_MUST_USE stw_status *stw_process_tree_begin(const sigset_t *signals);

/* Kills the process group of the child `leader`, and then every descendant that has left that
 * group. Waits until they are gone. */
void stw_process_tree_kill(pid_t leader);

/* Whether a descendant has a file called `name` open, and if so its path. */
bool stw_process_tree_has_open(const char *name, stw_path *out);

#endif
