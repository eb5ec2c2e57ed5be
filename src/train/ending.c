#include "train/ending.h"

#include "session/engine.h"
#include "session/preemption.h"

stw_ending stw_ending_of(stw_status *outcome, uint32_t clean_stop_codes, bool finished) {
    if (stw_status_code(outcome) == STW_PREEMPTED)
        return (stw_ending){.preempted = outcome, .was_refused = true};
    if (outcome) return (stw_ending){.error = stw_status_ignore(outcome, clean_stop_codes)};
    return (stw_ending){.preempted =
                            stw_is_preempted() && !finished ? stw_preempted_status() : NULL};
}

bool stw_ending_may_save(const stw_ending *ending, const stw_engine *engine, bool uses_step_fn) {
    bool stopped_short = ending->error || ending->was_refused;
    return !stopped_short || uses_step_fn || !stw_tracked_state_is_required(&engine->tracked_state);
}
