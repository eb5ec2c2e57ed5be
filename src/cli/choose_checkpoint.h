#ifndef STW_CLI_CHOOSE_CHECKPOINT_H
#define STW_CLI_CHOOSE_CHECKPOINT_H

#include <steward/status.h>

/* Gives the prefix of a run's latest or best checkpoint. It warns of any damaged one that it passes
 * over. */
STW_MUST_USE stw_status *stw_cli_choose_checkpoint(const char *directory, bool best,
                                                   const char **out);

#endif
