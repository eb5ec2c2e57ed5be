#include "hooks/summarizer.h"

#include <stdlib.h>
#include <string.h>

#include <steward/log.h>

void stw_summarizer_request(const stw_summarizer *self, stw_run *run) {
    for (size_t i = 0; i < self->ops.count; i++) stw_run_fetch_if_fed(run, self->ops.items[i]);
}

static stw_status *write_one(const char *op, const stw_tensor *summary, stw_event_writer *writer,
                             int64_t step) {
    if (stw_tensor_dtype(summary) != STW_STRING || stw_tensor_count(summary) != 1)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "'%s' is not a summary op: it does not give one string", op);
    const stw_bytes *bytes = stw_tensor_data(summary);
    return stw_event_writer_summary(writer, bytes->data, bytes->size, step);
}

stw_status *stw_summarizer_write(stw_summarizer *self, const stw_run *results,
                                 stw_event_writer *writer, int64_t step, bool *out_wrote) {
    *out_wrote = false;
    for (size_t i = 0; i < self->ops.count; i++) {
        const char *op = self->ops.items[i];
        const stw_tensor *summary = stw_run_result(results, op);
        if (summary) {
            STW_TRY(write_one(op, summary, writer, step));
            *out_wrote = true;
        } else if (!self->has_warned) {
            stw_log(STW_LOG_WARNING, "the summary '%s' is left out of runs that lack its feeds",
                    op);
            self->has_warned = true;
        }
    }
    return NULL;
}

stw_status *stw_write_step_rate(stw_event_writer *writer, const char *step_name, int64_t steps,
                                double secs, int64_t step) {
    if (!step_name) step_name = "global_step";
    char *tag = stw_format("%.*s/sec", (int)strcspn(step_name, ":"), step_name);
    if (!tag) return stw_out_of_memory();
    stw_status *status =
        stw_event_writer_scalar(writer, tag, secs > 0 ? (double)steps / secs : 0, step);
    free(tag);
    return status;
}
