#include "session/restore.h"

#include <steward/log.h>

#include "base/check_mode.h"
#include "checkpoint/files.h"
#include "session/engine.h"
#include "session/saver.h"
#include "session/session.h"
#include "state/restore.h"

#define HOW_TO_DROP "stw_engine_drop(), or the command's --drop"

stw_status *stw_restore_variables(stw_saver *saver, stw_session *session,
                                  const stw_checkpoint *checkpoint) {
    stw_session *raw = stw_session_raw(session);
    if (!raw || raw->engine != saver->engine)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "a saver needs an open session of its engine");
    pthread_mutex_lock(&saver->mutex);
    stw_status *status = NULL;
    const stw_tensor_info *entry;
    for (size_t i = 0; !status && (entry = saver->vtable.entry(saver->store, i)); i++)
        status = stw_check_stored(checkpoint->bundle, entry, saver->options.reshape);
    if (!status) status = saver->vtable.restore(saver->store, raw, checkpoint->prefix.text);
    pthread_mutex_unlock(&saver->mutex);
    raw->runs++; /* the restore may have moved the global step without making a run */
    return status;
}

typedef struct {
    stw_saver *saver;
    stw_session *session;
    bool is_resume;
    bool goes_on_saving; /* in this directory, so retention will delete the checkpoint */
} restorer;

typedef struct {
    stw_restore base;
    const restorer *restorer;
    const stw_checkpoint *checkpoint;
} whole_restore;

static stw_status *check_keeps_tensors(stw_saver *saver, const stw_bundle *bundle) {
    stw_map saved = {0};
    stw_status *status = NULL;
    const stw_tensor_info *entry;
    pthread_mutex_lock(&saver->mutex);
    for (size_t i = 0; !status && (entry = saver->vtable.entry(saver->store, i)); i++)
        status = stw_map_put_text(&saved, entry->name, saver);
    pthread_mutex_unlock(&saver->mutex);
    if (!status)
        status = stw_state_check_keeps_tensors(saver->engine->state, &saved, bundle, HOW_TO_DROP);
    stw_map_free(&saved);
    return status;
}

static stw_status *restore_by_keys(const stw_restore *restore) {
    const whole_restore *self = (const whole_restore *)restore;
    stw_saver *saver = self->restorer->saver;
    STW_TRY(stw_restore_variables(saver, restore->session, self->checkpoint));
    return *restore->may_drop ? NULL : check_keeps_tensors(saver, restore->bundle);
}

/* The engine may take over the restore, since it may know more about a checkpoint than its keys. */
static stw_status *restore_whole(const restorer *self, const stw_checkpoint *checkpoint) {
    const stw_engine *engine = self->saver->engine;
    stw_session *raw = stw_session_raw(self->session);
    if (!self->saver->has_whole_state || !raw || raw->engine != engine)
        return stw_restore_variables(self->saver, self->session, checkpoint);
    bool may_drop = !self->goes_on_saving;
    const whole_restore restore = {{raw, checkpoint->prefix.text, self->is_resume, restore_by_keys,
                                    checkpoint->bundle, &may_drop},
                                   self,
                                   checkpoint};
    return engine->vtable.restore ? engine->vtable.restore(engine->self, &restore.base)
                                  : restore_by_keys(&restore.base);
}

static stw_status *resume(void *user, const stw_checkpoint *checkpoint) {
    const restorer *self = user;
    stw_engine *engine = self->saver->engine;
    STW_TRY(stw_state_check_note(engine->state, checkpoint->note));
    if (self->goes_on_saving)
        STW_TRY(stw_state_check_keeps_note(engine->state, checkpoint->note, HOW_TO_DROP));
    STW_TRY(restore_whole(self, checkpoint));
    stw_state_load_note(engine->state, checkpoint->note);
    engine->counted_steps = checkpoint->step > 0 ? checkpoint->step : 0;
    stw_session_raw(self->session)->restored_ending = checkpoint->ending;
    stw_log(STW_LOG_INFO, "restored %s", checkpoint->prefix.text);
    return NULL;
}

static stw_status *load_variables(void *user, const stw_checkpoint *checkpoint) {
    const restorer *self = user;
    return stw_restore_variables(self->saver, self->session, checkpoint);
}

static stw_status *load_local(restorer self, const char *prefix, stw_load_fn *load) {
    stw_checkpoint checkpoint;
    stw_status *status = stw_checkpoint_open(prefix, &checkpoint);
    if (stw_status_code(status) == STW_NOT_FOUND) {
        stw_status *cause = status;
        status = stw_status_format(STW_INVALID_ARGUMENT, "it is not a valid checkpoint (%s)",
                                   stw_status_message(cause));
        stw_status_free(cause);
    }
    if (!status) status = load(&self, &checkpoint);
    stw_checkpoint_close(&checkpoint);
    return stw_status_annotate(status, "cannot restore '%s'", prefix);
}

static stw_status *load_prefix(restorer self, const char *prefix, stw_load_fn *load) {
    STW_TRY(stw_path_check_given(prefix));
    if (self.saver->is_empty) return NULL;
    stw_path redirected, cached;
    stw_mirror *mirror;
    STW_TRY(stw_check_mode_find(&prefix, ".index", &redirected));
    STW_TRY(stw_mirror_for_reading(&prefix, &cached, STW_FOR_CHECKPOINTS, &mirror));
    stw_status *status = load_local(self, prefix, load);
    stw_mirror_close(mirror);
    return status;
}

stw_status *stw_saver_restore(stw_saver *saver, stw_session *session, const char *prefix) {
    return load_prefix((restorer){saver, .session = session}, prefix,
                       saver->has_whole_state ? resume : load_variables);
}

stw_status *stw_resume_from_prefix(stw_saver *saver, stw_session *session, const char *prefix) {
    return load_prefix((restorer){saver, .session = session}, prefix, resume);
}

static stw_status *restore_as_reader(const char *directory, stw_search search, bool *out_found) {
    stw_path cached;
    stw_mirror *mirror;
    STW_TRY(stw_mirror_for_reading(&directory, &cached, STW_FOR_CHECKPOINTS, &mirror));
    stw_status *status = stw_restore_newest(directory, NULL, search, out_found);
    stw_mirror_close(mirror);
    return status;
}

stw_status *stw_resume_from_directory(stw_saver *saver, stw_session *session, const char *directory,
                                      bool *out_found) {
    *out_found = false;
    if (saver->is_empty) return NULL;
    stw_path redirected;
    STW_TRY(stw_check_mode_find(&directory, "/" STW_STATE_FILE, &redirected));
    stw_claims *claims = saver->engine->claims;
    stw_run_directory *locked;
    STW_TRY(stw_claim_directory(claims, directory, STW_CLAIM_IF_HELD, &locked));
    restorer self = {saver, session, true, stw_is_claimed_for_saving(claims, locked)};
    const stw_search search = {resume, &self,
                               .before_step = locked ? saver->engine->resume_before_step : 0};
    stw_status *status = locked ? stw_run_directory_restore(locked, search, out_found)
                                : restore_as_reader(directory, search, out_found);
    if (*out_found) stw_session_raw(session)->restored_from = locked;
    stw_unclaim_directory(claims, locked, STW_CLAIM_IF_HELD);
    return status;
}
