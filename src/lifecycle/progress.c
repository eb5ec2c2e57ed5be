#include "lifecycle/progress.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"

enum { BAR_WIDTH = 20, FEWEST_LOSSES = 5 };
static const double redraw_secs = 0.1;
static const double rate_memory_secs = 10;

static void append_bar(stw_line *line, double fraction, int width) {
    int filled = (int)(fmin(fraction, 1) * width);
    stw_line_append(line, " [%.*s%*s]", filled, "====================", width - filled, "");
}

static void append_time_left(stw_line *line, double secs) {
    int64_t whole = (int64_t)fmin(ceil(secs), 1e9);
    stw_line_append(line, "  %" PRId64 ":%02d:%02d left", whole / 3600, (int)(whole / 60 % 60),
                    (int)(whole % 60));
}

static void update(stw_progress *self, int64_t step, double now) {
    double secs = now - self->shown_at;
    double decay = exp(-secs / rate_memory_secs);
    self->recent_steps = self->recent_steps * decay + (double)(step - self->shown_step);
    self->recent_secs = self->recent_secs * decay + secs;
    self->shown_steps = (uint64_t)(step - self->shown_step);
    self->shown_step = step;
    self->shown_at = now;
}

/* The mean of the latest `new_count` values. That could span most of a short run, and be far above
 * where the loss is now, so it goes back a tenth of the run at most. */
static double recent_mean(const stw_losses *values, uint64_t new_count, uint64_t fewest) {
    uint64_t all = values->count;
    uint64_t count = MIN(MIN(MAX(all / 10, fewest), STW_KEPT_LOSSES), MIN(new_count, all));
    double sum = 0;
    for (uint64_t i = all - count; i < all; i++) sum += values->latest[i % STW_KEPT_LOSSES];
    return count > 0 ? sum / (double)count : NAN;
}

/* If only some steps report a loss, a few losses may span the whole run. */
static void update_loss(stw_progress *self, const stw_losses *losses) {
    uint64_t new_count = losses->count - self->shown_losses;
    bool is_sparse = 2 * new_count < self->shown_steps;
    if (new_count > 0) self->loss = recent_mean(losses, new_count, is_sparse ? 1 : FEWEST_LOSSES);
    self->shown_losses = losses->count;
}

static void append_epoch(const stw_progress *self, stw_line *line) {
    int64_t length = self->details.steps_per_epoch;
    if (length == 0) return;
    stw_line_append(line, "  epoch %" PRId64, (self->shown_step - 1) / length + 1);
    if (self->last_step > 0) stw_line_append(line, "/%" PRId64, (self->last_step - 1) / length + 1);
}

/* Which of the optional parts a line has. */
typedef struct {
    size_t metric_count;
    bool has_rate;
    int bar_width;
} layout;

static stw_line compose(const stw_progress *self, layout parts) {
    stw_line line = {""};
    int64_t step = self->shown_step;
    double rate = self->recent_secs > 0 ? self->recent_steps / self->recent_secs : 0;
    stw_line_append(&line, "step %" PRId64, step);
    if (self->last_step > 0) stw_line_append(&line, "/%" PRId64, self->last_step);
    if (self->last_step > 0 && parts.bar_width > 0)
        append_bar(&line, (double)step / (double)self->last_step, parts.bar_width);
    append_epoch(self, &line);
    if (!isnan(self->loss)) stw_line_append(&line, "  loss %.4g", self->loss);
    for (size_t i = 0; i < parts.metric_count; i++)
        stw_line_append(&line, "  %s %.4g", self->details.metric_names[i],
                        recent_mean(&self->details.metrics[i], self->shown_steps, FEWEST_LOSSES));
    if (rate > 0 && parts.has_rate)
        stw_line_append(&line, rate < 100 ? "  %.3g steps/s" : "  %.0f steps/s", rate);
    if (rate > 0 && step < self->last_step && !self->is_over)
        append_time_left(&line, (double)(self->last_step - step) / rate);
    return line;
}

/* A narrow terminal loses the bar first, then all metrics but one, and then the rate. */
static layout fit_to_terminal(const stw_progress *self, layout parts) {
    for (int width = stw_log_line_width();;) {
        int room = width - (int)strlen(compose(self, parts).text);
        if (room >= 0 || !parts.has_rate) {
            parts.bar_width = MIN(room - (int)strlen(" []"), BAR_WIDTH);
            return parts;
        }
        if (parts.metric_count > 1)
            parts.metric_count--;
        else
            parts.has_rate = false;
    }
}

static void show(const stw_progress *self, bool redraw) {
    const layout all = {self->details.metric_count, .has_rate = true};
    if (redraw)
        stw_log_redraw(compose(self, fit_to_terminal(self, all)).text);
    else
        stw_log(STW_LOG_INFO, "%s", compose(self, all).text);
}

stw_status *stw_progress_init(stw_progress *self, int64_t last_step, double every_secs) {
    *self = (stw_progress){.last_step = last_step,
                           .every_secs = every_secs,
                           .is_live = stw_log_is_terminal(),
                           .loss = NAN};
    if (every_secs > 0) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT, "the progress line needs an interval above 0");
}

void stw_progress_restart(stw_progress *self, int64_t step, const stw_losses *losses) {
    self->shown_step = step;
    self->shown_at = stw_now();
    self->shown_losses = losses->count; /* one may be the NaN that was rolled back */
}

stw_due stw_progress_next_due(const stw_progress *self) {
    return (stw_due){INT64_MAX, self->shown_at + (self->is_live ? redraw_secs : self->every_secs)};
}

void stw_progress_show_if_due(stw_progress *self, int64_t step, const stw_losses *losses,
                              bool is_last) {
    if (step == self->shown_step) return;
    self->is_over = is_last;
    double now = stw_now();
    if (!is_last && now < stw_progress_next_due(self).time) return;
    update(self, step, now);
    update_loss(self, losses);
    self->is_drawn = self->is_live && !is_last;
    show(self, self->is_drawn);
}

void stw_progress_finish(const stw_progress *self) {
    if (self->is_drawn) show(self, false);
}
