#include "loop/restore.h"

#include <steward/log.h>

#include "checkpoint/warm_start.h"
#include "loop/group.h"
#include "loop/warm_start.h"
#include "state/frozen.h"
#include "state/optional.h"
#include "state/restore.h"
#include "state/view.h"

#define HOW_TO_DROP "stw_loop_drop()"

/* ---- One checkpoint ---- */

/* If the frozen shard is damaged, tries the warm start, which may have the same values. */
static stw_status *load_frozen(const stw_loop *loop, const stw_frozen *frozen,
                               const stw_bundle *bundle) {
    stw_status *status = stw_frozen_load(frozen, bundle);
    if (stw_status_code(status) != STW_DATA_LOSS) return status;
    if (!loop->has_warm_start) return status;
    stw_log(STW_LOG_INFO, "the frozen tensors are damaged; looking for them in the warm start");
    stw_status *failure = stw_warm_start_entries(&loop->warm_start, &frozen->entries);
    bool has_loaded = !failure;
    stw_status_warn(failure);
    if (!has_loaded) return status;
    stw_status_free(status);
    return stw_status_annotate(stw_frozen_load(frozen, bundle), "the warm start has other values");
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
    Stw__Note note = *checkpoint->note;
    STW_TRY(stw_state_select_view(loop->state, loop->buffers.member, (int)note.ranks,
                                  checkpoint->bundle));
    if (note.ranks > 1 || loop->peers) note.n_collection = 0; /* those are rank 0's alone */
    loop->stored = checkpoint->bundle;
    stw_status *status = stw_state_prepare(loop->state, checkpoint->bundle, &note, entries);
    loop->stored = NULL;
    STW_TRY(status);
    STW_TRY(stw_entries_load(entries, checkpoint->bundle,
                             STW_CHANGED_MODEL_CURE
                             ". To add state to a run, mark it with stw_loop_optional()"));
    size_t first = entries->count;
    STW_TRY(stw_state_list_stored_frozen(loop->state, checkpoint->bundle, entries));
    if (entries->count > first) {
        const stw_frozen frozen = {{entries->items + first, .count = entries->count - first},
                                   &loop->state->frozen_shard};
        STW_TRY(load_frozen(loop, &frozen, checkpoint->bundle));
    }
    if (!loop->saves && !stw_is_claimed_for_saving(&loop->claims, loop->directory)) return NULL;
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
    if (!loop->peers) stw_log(STW_LOG_INFO, "restored %s", checkpoint->prefix.text);
    return loop->has_loaded ? NULL : stw_hparams_resume(&loop->hparams, checkpoint->note);
}

/* ---- The state ---- */

/* The program initialises its state only once, so a recovery with no checkpoint is an error. */
static stw_status *restore_or_warm_start(stw_loop *loop, stw_loop_origin *out) {
    const stw_search search = {resume, &(resumption){loop, out},
                               .before_step = stw_retry_before_step(&loop->retry)};
    if (*loop->logdir.text && (loop->peers || stw_state_has_tensors(loop->state)))
        STW_TRY(stw_loop_restore_together(loop, search, &out->is_checkpoint));
    bool is_damaged = loop->state->frozen_shard.is_damaged;
    if (out->is_checkpoint && loop->has_warm_start && !loop->has_loaded && !is_damaged)
        stw_warm_start_skip();
    if (out->is_checkpoint) return NULL;
    if (loop->has_loaded)
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "there is no checkpoint to go back to, since the loop saves none");
    return loop->has_warm_start
               ? stw_warm_start_state(&loop->warm_start, loop->state, &loop->warm_fingerprint)
               : NULL;
}

/* A group skips this during a background save: the repair would wait for the commit, which may
 * itself be waiting for an exchange. */
void stw_loop_mend_if_damaged(stw_loop *loop) {
    if (loop->peers && (!loop->directory || loop->checkpointer.is_in_background)) return;
    if (loop->state->frozen_shard.is_damaged)
        stw_status_warn(stw_run_directory_mend(loop->directory, loop->state, false));
}

stw_status *stw_loop_call_on_restore(const stw_loop *loop, int64_t step, bool is_new_run) {
    for (size_t i = 0; i < loop->on_restore.count; i++) {
        const stw_restore_callback *callback = &loop->on_restore.items[i];
        STW_TRY(stw_status_annotate(callback->call(callback->user, step, is_new_run),
                                    "the callback after a restore"));
    }
    return NULL;
}

stw_status *stw_loop_fill_buffers(stw_loop *loop, stw_loop_origin *out) {
    *out = (stw_loop_origin){0};
    stw_status *status = stw_hparams_check_given(&loop->hparams);
    if (!status && !loop->has_initial_values) status = stw_state_keep_initial_values(loop->state);
    STW_TRY(stw_peers_agree(loop->peers, status));
    loop->has_initial_values = true;
    stw_state_undo_late_freezes(loop->state);
    STW_TRY(restore_or_warm_start(loop, out));
    loop->has_loaded = true;
    loop->state->frozen_shard.stored = 0;
    stw_loop_mend_if_damaged(loop);
    STW_TRY(stw_state_fill_missing(loop->state, !out->is_checkpoint));
    STW_TRY(stw_loop_call_on_restore(loop, out->step, !out->is_checkpoint));
    return stw_state_take_frozen_checksums(loop->state);
}
