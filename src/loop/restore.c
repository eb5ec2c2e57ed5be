#include "loop/restore.h"

#include <steward/log.h>

#include "checkpoint/warm_start.h"
#include "loop/parts.h"
#include "loop/warm_start.h"
#include "state/frozen.h"
#include "state/optional.h"
#include "state/restore.h"

#define HOW_TO_DROP "stw_loop_drop()"

/* ---- One checkpoint ---- */

/* If their shard is damaged, the warm start may still have the same values. */
static stw_status *load_frozen(const stw_loop *loop, const stw_bundle *bundle) {
    stw_status *status = stw_state_load_frozen(loop->state, bundle);
    if (stw_status_code(status) != STW_DATA_LOSS) return status;
    if (loop->has_warm_start) {
        stw_status *again = stw_warm_start_state(&loop->warm_start, loop->state, true);
        if (!again) again = stw_state_load_frozen(loop->state, bundle);
        if (!again) return stw_status_ignore(status, STW_CODE_BIT(STW_DATA_LOSS));
        stw_status_free(again);
    }
    return stw_status_annotate(status, "neither the program nor a warm start has supplied the "
                                       "frozen values, which would make up for this");
}

static stw_status *check_keeps_all(const stw_state *state, const stw_entries *loaded,
                                   const stw_checkpoint *checkpoint) {
    stw_map saved = {0};
    stw_status *status = stw_entries_index(loaded, &saved);
    if (!status)
        status = stw_state_check_keeps_tensors(state, &saved, checkpoint->bundle, HOW_TO_DROP);
    stw_map_free(&saved);
    return status ? status : stw_state_check_keeps_note(state, checkpoint->note, HOW_TO_DROP);
}

static stw_status *load_tensors(stw_loop *loop, const stw_checkpoint *checkpoint,
                                stw_entries *entries) {
    STW_TRY(stw_state_prepare(loop->state, checkpoint->bundle, checkpoint->note, entries));
    STW_TRY(stw_entries_load(entries, checkpoint->bundle,
                             STW_CHANGED_MODEL_CURE
                             ". To add state to a run, mark it with stw_loop_optional()"));
    STW_TRY(load_frozen(loop, checkpoint->bundle));
    if (!stw_is_claimed_for_saving(&loop->claims, loop->directory)) return NULL;
    STW_TRY(stw_state_list_frozen(loop->state, entries));
    return check_keeps_all(loop->state, entries, checkpoint);
}

typedef struct {
    stw_loop *loop;
    stw_loop_origin *origin;
} resumption;

static stw_status *resume(void *user, const stw_checkpoint *checkpoint) {
    resumption *self = user;
    stw_loop *loop = self->loop;
    STW_TRY(stw_hparams_check_fixed(&loop->hparams, checkpoint->note));
    STW_TRY(stw_state_check_note(loop->state, checkpoint->note));
    stw_entries entries = {0};
    stw_status *status = load_tensors(loop, checkpoint, &entries);
    stw_entries_free(&entries);
    if (status) return status;

    stw_state_load_note(loop->state, checkpoint->note);
    self->origin->step = checkpoint->step > 0 ? checkpoint->step : 0;
    self->origin->has_value = checkpoint->note->has_value;
    self->origin->ending = checkpoint->ending;
    stw_log(STW_LOG_INFO, "restored %s", checkpoint->prefix.text);
    return loop->has_loaded ? NULL : stw_hparams_resume(&loop->hparams, checkpoint->note);
}

/* ---- The state ---- */

/* The program initialises its own state, and only once. */
static stw_status *restore_or_warm_start(stw_loop *loop, stw_loop_origin *out) {
    const stw_search search = {resume, &(resumption){loop, out},
                               .before_step = stw_retry_before_step(&loop->retry)};
    if (loop->directory && stw_state_has_tensors(loop->state))
        STW_TRY(stw_run_directory_restore(loop->directory, search, &out->is_checkpoint));
    if (out->is_checkpoint && loop->has_warm_start && !loop->has_loaded) stw_warm_start_skip();
    if (out->is_checkpoint) return NULL;
    if (loop->has_loaded)
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "there is no checkpoint to go back to, since the loop saves none");
    return loop->has_warm_start ? stw_warm_start_state(&loop->warm_start, loop->state, false)
                                : NULL;
}

stw_status *stw_loop_fill_buffers(stw_loop *loop, stw_loop_origin *out) {
    *out = (stw_loop_origin){0};
    STW_TRY(stw_hparams_check_given(&loop->hparams));
    STW_TRY(stw_state_keep_first_values(loop->state));
    stw_state_undo_late_freezes(loop->state);
    STW_TRY(restore_or_warm_start(loop, out));
    loop->has_loaded = true;
    STW_TRY(stw_state_fill_missing(loop->state, !out->is_checkpoint));
    for (size_t i = 0; i < loop->on_restore.count; i++) {
        const stw_restore_callback *callback = &loop->on_restore.items[i];
        STW_TRY(stw_status_annotate(callback->call(callback->user, out->step),
                                    "the callback after a restore"));
    }
    return stw_state_seal_frozen(loop->state);
}
