#include "lifecycle/patience.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include <steward/log.h>

#include "base/options.h"

#define TRACKED_AS "steward/early_stopping/"

void stw_patience_count_value(stw_patience_count *count, double value, bool higher_is_better,
                              double min_delta) {
    double gain = higher_is_better ? value - count->best : count->best - value;
    bool is_better = isnan(count->best) ? !isnan(value) : gain > min_delta;
    if (is_better) count->best = value;
    count->values_since = is_better ? 0 : count->values_since + 1;
}

stw_status *stw_check_patience_options(const char *best_metric, int patience, bool saves) {
    if (stw_is_given(best_metric) && patience == 0 && !saves)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "best_metric keeps checkpoints, and saving is turned off");
    if (patience < 0) return stw_status_format(STW_INVALID_ARGUMENT, "patience must be 0 or more");
    if (patience == 0 || stw_is_given(best_metric)) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT, "patience needs a best_metric to watch");
}

stw_status *stw_patience_track(const stw_patience *self, stw_state *state) {
    *self->count = (stw_patience_count){.best = NAN};
    stw_path name;
    STW_TRY(stw_path_format(&name, TRACKED_AS "%s", self->metric));
    return stw_state_track_in_note(state, name.text, self->count, sizeof *self->count, true);
}

void stw_patience_untrack(const stw_patience *self, stw_state *state) {
    stw_path name;
    /* As when it was tracked. */
    stw_status_free(stw_path_format(&name, TRACKED_AS "%s", self->metric));
    stw_state_untrack_in_note(state, name.text);
}

void stw_patience_check(const stw_patience *self, stw_lifecycle *life) {
    if (self->limit == 0 || self->count->values_since < self->limit) return;
    stw_log(STW_LOG_INFO, "stopping early: %s has not improved on %g in %" PRId64 " %s",
            self->metric, self->count->best, self->count->values_since, self->counted);
    stw_lifecycle_end(life, STW_RUN_OUT_OF_PATIENCE);
}

void stw_patience_report(const stw_patience *self, stw_lifecycle *life, const char *name,
                         double value) {
    if (strcmp(name, self->metric) != 0 || stw_lifecycle_is_over(life)) return;
    stw_patience_count_value(self->count, value, self->higher_is_better, self->min_delta);
    life->changes++;
    stw_patience_check(self, life);
}
