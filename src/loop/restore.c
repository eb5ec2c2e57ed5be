#include "loop/restore.h"

#include <stdlib.h>
#include <string.h>

#include <steward/log.h>

#include "checkpoint/warm_start.h"
#include "loop/parts.h"
#include "state/restore.h"

static stw_status *load_tensors(void *state, const stw_checkpoint *checkpoint,
                                const stw_warm_start *list) {
    stw_entries entries = {0};
    stw_status *status =
        stw_state_list(state, list->variables, list->keys, list->variable_count, &entries);
    if (!status) status = stw_entries_load(&entries, checkpoint->bundle);
    free(entries.items);
    return status;
}

static const char *tensor_at(void *state, size_t index, const char **out_key) {
    const stw_state_entry *entry = stw_state_tensor(state, index);
    if (!entry) return NULL;
    *out_key = strcmp(entry->info.name, "global_step") == 0 ? NULL : entry->info.name;
    return entry->info.name;
}

typedef struct {
    stw_loop *loop;
    stw_loop_origin *origin;
} resumption;

static stw_status *resume(void *user, const stw_checkpoint *checkpoint) {
    resumption *self = user;
    stw_state *state = self->loop->state;
    STW_TRY(stw_state_check_note(state, checkpoint->note));
    STW_TRY(load_tensors(state, checkpoint, &(stw_warm_start){0}));
    if (stw_is_claimed_for_saving(&self->loop->claims, self->loop->directory)) {
        const char *drop = "stw_loop_drop()";
        STW_TRY(stw_state_check_keeps_tensors(state, &state->tensors, checkpoint->bundle, drop));
        STW_TRY(stw_state_check_keeps_note(state, checkpoint->note, drop));
    }
    stw_state_load_note(state, checkpoint->note);
    self->origin->step = checkpoint->step > 0 ? checkpoint->step : 0;
    self->origin->has_value = checkpoint->note->has_value;
    self->origin->ending = checkpoint->ending;
    stw_log(STW_LOG_INFO, "restored %s", checkpoint->prefix.text);
    return NULL;
}

/* The program initialises its own state, and only once. */
stw_status *stw_loop_fill_buffers(stw_loop *loop, stw_loop_origin *out) {
    *out = (stw_loop_origin){0};
    const stw_search search = {resume, &(resumption){loop, out},
                               .before_step = stw_retry_before_step(&loop->retry)};
    if (loop->directory && loop->state->tensor_count > 0)
        STW_TRY(stw_run_directory_restore(loop->directory, search, &out->is_checkpoint));
    if (out->is_checkpoint && loop->has_warm_start && !loop->has_loaded) stw_warm_start_skip();
    if (out->is_checkpoint) return NULL;
    if (loop->has_loaded)
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "there is no checkpoint to go back to, since the loop saves none");
    if (!loop->has_warm_start) return NULL;
    return stw_warm_start_apply(&loop->warm_start,
                                (stw_warm_target){tensor_at, load_tensors, NULL, loop->state});
}
