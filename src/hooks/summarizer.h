/* Writes summaries and the step rate. Hooks do so after runs, and a supervisor from its threads. */
#ifndef STW_HOOKS_SUMMARIZER_H
#define STW_HOOKS_SUMMARIZER_H

#include <steward/event_writer.h>
#include <steward/run.h>

#include "base/memory.h"

typedef struct stw_summarizer {
    stw_names ops;
    bool has_warned;
} stw_summarizer;

/* Adds the summaries to a run, each only if the run has the feeds for it. */
void stw_summarizer_request(const stw_summarizer *self, stw_run *run);

/* Writes the summaries that the run produced. `out_wrote` says whether there were any. */
STW_MUST_USE stw_status *stw_summarizer_write(stw_summarizer *self, const stw_run *results,
                                              stw_event_writer *writer, int64_t step,
                                              bool *out_wrote);

/* Writes `<step's op>/sec`. `step_name` is NULL if Steward counts the steps. */
STW_MUST_USE stw_status *stw_write_step_rate(stw_event_writer *writer, const char *step_name,
                                             int64_t steps, double secs, int64_t step);

#endif
