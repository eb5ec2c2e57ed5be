/* Reads a run's checkpoints, which its retention may delete at any moment. A checkpoint that is
 * open stays readable, so a reader that loses the race for one only has to choose again. */
#ifndef STW_CLI_CHOOSE_CHECKPOINT_H
#define STW_CLI_CHOOSE_CHECKPOINT_H

#include <steward/run_directory.h>

enum { STW_CLI_RACE_TRIES = 100 };

/* Returns the error to report once those tries are used up. */
STW_MUST_USE stw_status *stw_cli_lost_race(const char *directory);

/* Whether `failure`, which may be NULL, is explained by the run having deleted that checkpoint. */
bool stw_cli_was_deleted(const char *directory, const char *prefix, const stw_status *failure);

/* As stw_checkpoint_list_read(), but retries if the latest or a best checkpoint was deleted during
 * the read. */
STW_MUST_USE stw_status *stw_cli_list_checkpoints(const char *directory, stw_checkpoint_list **out);

/* Gives the prefix of a run's latest or best checkpoint. It warns of any damaged one that it passes
 * over. */
STW_MUST_USE stw_status *stw_cli_choose_checkpoint(const char *directory, bool best,
                                                   const char **out);

typedef stw_status *stw_cli_checkpoint_fn(void *user, const char *prefix);

/* Calls `use` with `*prefix`, from stw_cli_choose_checkpoint(). While that fails because the
 * checkpoint is gone, chooses again and retries. */
STW_MUST_USE stw_status *stw_cli_use_checkpoint(const char *directory, bool best,
                                                const char **prefix, stw_cli_checkpoint_fn *use,
                                                void *user);

#endif
