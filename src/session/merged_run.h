/* Several runs joined into one call: the program's, and what each hook asks for. Starts as {0}. */
#ifndef STW_SESSION_MERGED_RUN_H
#define STW_SESSION_MERGED_RUN_H

#include "session/run.h"

typedef struct stw_merged_run {
    stw_run run; /* has a call and options, but no names */
    STW_ARRAY(stw_run *) parts;
    stw_buffer serialized_options;
} stw_merged_run;

void stw_merged_run_clear(stw_merged_run *merged);
void stw_merged_run_free(stw_merged_run *merged);

/* Borrows `part`, which must be prepared, until the next clear. The first part is the program's. */
STW_MUST_USE stw_status *stw_merged_run_add(stw_merged_run *merged, stw_run *part);

/* Moves each result to the part that asked for it, and the metadata to the program's. */
void stw_merged_run_distribute_results(stw_merged_run *merged);

#endif
