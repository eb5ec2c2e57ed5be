/* Runs a child process to its end, with no shell. Ctrl-C does not reach the child, and it dies with
 * its parent. */
#ifndef STW_REMOTE_PROCESS_H
#define STW_REMOTE_PROCESS_H

#include <stdatomic.h>

#include "base/memory.h"
#include "base/path.h"

typedef struct stw_command {
    const char *program;            /* a path */
    const char *const *arguments;   /* with its name first, and NULL last */
    const char *const *environment; /* with NULL last */
    stw_bytes input;

    /* Each of these can end the child early, and may be zero. */
    const atomic_bool *is_cancelled; /* STW_CANCELLED */
    double deadline;                 /* on stw_system_clock; STW_DEADLINE_EXCEEDED */
    const char *fatal_text;          /* on its standard error; it counts as exit code 1 */
} stw_command;

/* It starts as {0}. Both buffers get an uncounted NUL at their end. */
typedef struct stw_outcome {
    int exit_code;
    stw_buffer output;
    stw_buffer errors;
} stw_outcome;

/* Looks on the PATH. */
bool stw_process_find(const char *name, stw_path *out);

/* A nonzero exit code is not an error. A program that someone else kills is run again, so it must
 * be safe to repeat. Free `out` whether this fails or not. Thread-safe. */
STW_MUST_USE stw_status *stw_process_run(const stw_command *command, stw_outcome *out);

void stw_outcome_free(stw_outcome *outcome);

#endif
