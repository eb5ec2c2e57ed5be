/* What a loop's program reports: its loss, its metric, and anything else for TensorBoard. */
#include "loop/values.h"

#include <string.h>

#include "base/options.h"
#include "lifecycle/saving.h"
#include "loop/parts.h"

static bool takes_values(stw_loop *loop, const char *tag) {
    if (!loop) return false;
    if (stw_loop_is_tracking(loop))
        stw_loop_record_error(
            loop, stw_status_format(STW_FAILED_PRECONDITION,
                                    "cannot log '%s' before the first stw_loop_next(), which "
                                    "restores the step",
                                    tag ? tag : ""));
    return loop->is_in_step || !loop->error;
}

static int64_t value_step(const stw_loop *loop) {
    return loop->life.step < 0 ? 0 : loop->life.step + loop->is_in_step;
}

/* ---- Numbers ---- */

/* Whether this is an `evaluates_first` metric, which describes the state as the step began. The
 * exception is a report after stw_loop_stop() and `break`: that step is complete, though not yet
 * ended. */
static bool is_of_unchanged_state(const stw_loop *loop, const char *tag) {
    if (!loop->evaluates_first || !loop->is_in_step || !tag) return false;
    return strcmp(tag, loop->best_metric) == 0 &&
           !(loop->is_last_step && stw_buffers_find_change(&loop->buffers));
}

static stw_status *check_is_unchanged(const stw_loop *loop) {
    const char *changed = stw_buffers_find_change(&loop->buffers);
    if (!changed && !(loop->buffers.may_overlap && !loop->needs_before_update)) return NULL;
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "'%s' came after the step had changed '%s': with `evaluates_first`, "
                             "report it before anything that is tracked changes",
                             loop->best_metric, changed ? changed : "a large buffer");
}

static stw_status *rank_unchanged(stw_loop *loop, double value) {
    STW_TRY(stw_peers_agree(loop->peers, check_is_unchanged(loop)));
    loop->has_first_value = true;
    loop->first_value = value;
    if (!loop->saves) return NULL;
    stw_loop_record_error(loop, stw_buffers_finish_copy(&loop->buffers, STW_UNCHANGED));
    stw_status *status =
        stw_lifecycle_rank_unchanged(&loop->life, &loop->checkpointer, loop->best_metric, value);
    stw_loop_record_error(loop, stw_buffers_begin_step(&loop->buffers));
    return status;
}

stw_status *stw_loop_take_value(void *user, const char *tag, double value, int64_t step) {
    stw_loop *loop = user;
    if (!isfinite(value) && strcmp(tag, "loss") == 0 && loop->life.safety.check_nan &&
        !stw_adapter_checks_loss(loop->adapter))
        return stw_check_loss(value, step);
    bool is_logged = step == loop->scored_step && stw_loop_is_best_metric(loop, tag);
    /* Only rank 0 can fail here, and it must still do what the others do. */
    if (!is_logged)
        stw_loop_record_error(loop, stw_loop_output_value(&loop->output, tag, value, step));
    if (is_of_unchanged_state(loop, tag)) return rank_unchanged(loop, value);
    if (loop->saves) stw_lifecycle_score(&loop->life, &loop->checkpointer, tag, value);
    if (loop->patience.limit > 0) stw_patience_report(&loop->patience, &loop->life, tag, value);
    return NULL;
}

stw_status *stw_loop_report(stw_loop *loop, const char *tag, double value) {
    int64_t step = value_step(loop) - is_of_unchanged_state(loop, tag);
    if (loop->adapter) {
        STW_TRY(stw_adapter_report(loop->adapter, tag, value, step));
    } else {
        STW_TRY(stw_lifecycle_take_value(&loop->life, tag, value));
        STW_TRY(stw_loop_take_value(loop, tag, value, step));
    }
    if (!loop->life.is_closing) return NULL;
    /* After the loop, the value ranks the last checkpoint as it is. */
    if (loop->saves) STW_TRY(stw_lifecycle_checkpoint(&loop->life, &loop->checkpointer, false));
    return stw_adapter_at_rest(loop->adapter);
}

/* An `evaluates_first` metric saves the state before the step changes it, so the ranks cannot put
 * the exchange off until the step's end. */
static stw_status *report_first_in_group(stw_loop *loop, double value) {
    stw_peers *peers = loop->peers;
    bool has_changed = stw_buffers_find_change(&loop->buffers) != NULL;
    STW_TRY(stw_peers_exchange(peers, STW_ABOUT_VALUE, &value, sizeof value));
    double sum = 0;
    for (int rank = 0; rank < peers->group.size; rank++) {
        memcpy(&value, stw_peers_part(peers, rank), sizeof value);
        sum += value;
    }
    STW_TRY(stw_peers_any(peers, &loop->is_last_step));
    STW_TRY(stw_peers_any(peers, &has_changed));
    if (!loop->is_last_step || !has_changed)
        return stw_loop_report(loop, loop->best_metric, sum / peers->group.size);
    loop->metric = (stw_value_sum){sum, peers->group.size}; /* of the last step's result */
    return NULL;
}

/* The loss and the best metric are kept for the group's mean. Only rank 0 logs any other value. */
static stw_status *report_in_group(stw_loop *loop, const char *tag, double value) {
    if (!stw_is_given(tag)) return stw_lifecycle_take_value(&loop->life, tag, value);
    if (loop->evaluates_first && loop->is_in_step && strcmp(tag, loop->best_metric) == 0)
        return report_first_in_group(loop, value);
    bool is_loss = strcmp(tag, "loss") == 0;
    if (!is_loss && !stw_loop_is_best_metric(loop, tag))
        return stw_loop_output_value(&loop->output, tag, value, value_step(loop));
    stw_value_sum *values = is_loss ? &loop->loss : &loop->metric;
    values->sum += value;
    values->count++;
    bool checks = is_loss && loop->is_in_step && loop->life.safety.check_nan;
    return checks ? stw_check_loss(value, value_step(loop)) : NULL;
}

void stw_loop_scalar(stw_loop *loop, const char *tag, double value) {
    if (!takes_values(loop, tag) || (loop->step_failure && !loop->peers)) return;
    stw_status *status = (loop->peers ? report_in_group : stw_loop_report)(loop, tag, value);
    if (stw_status_is_nan(status) && loop->is_in_step)
        loop->step_failure = stw_status_first(loop->step_failure, status);
    else
        stw_loop_record_error(loop, status);
}

/* ---- The rest ---- */

typedef stw_status *tensor_writer(stw_event_writer *, const char *, const stw_tensor *, int64_t);

static void write_tensor(stw_loop *loop, tensor_writer *write, stw_tensor_info info,
                         const void *data) {
    if (!takes_values(loop, info.name) || !loop->output.writer) return;
    stw_tensor *tensor;
    stw_status *status =
        stw_tensor_wrap(info.dtype, info.rank, info.dims, (void *)data, NULL, NULL, &tensor);
    if (!status) status = write(loop->output.writer, info.name, tensor, value_step(loop));
    stw_tensor_destroy(tensor);
    stw_loop_record_error(
        loop, stw_status_annotate(status, "cannot log '%s'", info.name ? info.name : ""));
}

void stw_loop_histogram(stw_loop *loop, const char *tag, stw_dtype dtype, const void *values,
                        size_t count) {
    const int64_t dims[] = {(int64_t)count};
    write_tensor(loop, stw_event_writer_histogram, (stw_tensor_info){tag, dtype, 1, dims}, values);
}

void stw_loop_image(stw_loop *loop, const char *tag, stw_dtype dtype, const void *pixels,
                    int height, int width, int channels) {
    const int64_t dims[] = {height, width, channels};
    write_tensor(loop, stw_event_writer_image, (stw_tensor_info){tag, dtype, 3, dims}, pixels);
}

void stw_loop_text(stw_loop *loop, const char *tag, const char *markdown) {
    if (loop && loop->output.writer)
        stw_loop_record_error(
            loop, stw_event_writer_text(loop->output.writer, tag, markdown, value_step(loop)));
}
