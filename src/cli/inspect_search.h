/* Finds the runs in a folder of runs, for `inspect` and `verify`. */
#ifndef STW_CLI_INSPECT_SEARCH_H
#define STW_CLI_INSPECT_SEARCH_H

#include <stddef.h>

#include <steward/status.h>

enum { STW_CLI_SEARCH_DEPTH = 5 };

typedef struct stw_found_runs {
    const char **paths; /* [count], each starting with the folder as it was given */
    size_t count;
} stw_found_runs;

typedef enum stw_search_use {
    STW_SEARCH_RUNS,
    /* Adds the folders that have events or checkpoints beside runs, so that none is left out. */
    STW_SEARCH_ALL_FILES,
} stw_search_use;

/* Gives the runs below `folder` in natural order, or none if it is one run or no folder at all. A
 * subfolder that cannot be read counts as a run, so that whoever opens it reports the cause. The
 * result lasts until the process ends. */
stw_found_runs stw_cli_find_runs(const char *folder, stw_search_use use);

/* Fails if `copy`, the local copy of `url`, is a folder of runs. Such a copy lacks their
 * checkpoints, so it cannot stand for them. */
STW_MUST_USE stw_status *stw_cli_refuse_folder_url(const char *url, const char *copy,
                                                   stw_search_use use);

/* As strcmp(), but numbers go by their value: run2 before run10, and lr=3e-4 before lr=0.001. */
int stw_cli_compare_names(const char *a, const char *b);

#endif
