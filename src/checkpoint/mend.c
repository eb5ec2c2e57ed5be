#include "checkpoint/mend.h"

#include <steward/log.h>

#include "base/fs.h"
#include "checkpoint/catalog.h"
#include "checkpoint/commit.h"
#include "checkpoint/files.h"

typedef struct {
    const stw_owner *owner;
    stw_capture capture; /* of the frozen entries alone */
    stw_path shard;      /* their new shard, in the staging directory */
    stw_path link;
    size_t mended;
} mender;

static stw_status *write_shard(mender *self, const char *staging) {
    stw_path prefix;
    STW_TRY(stw_path_format(&prefix, "%s/frozen", staging));
    STW_TRY(stw_path_format(&self->shard, "%s" STW_FROZEN_SUFFIX, prefix.text));
    STW_TRY(stw_path_format(&self->link, "%s/link", staging));
    stw_names with_nan = {0};
    stw_status *status = stw_capture_write(&self->capture, prefix.text, NULL, &with_nan);
    stw_names_free(&with_nan);
    return status ? status : stw_fs_sync(self->shard.text);
}

static stw_status *replace_if_same(mender *self, const char *name) {
    stw_checkpoint checkpoint;
    stw_status *status = stw_checkpoint_open_in(self->owner->directory.text, name, &checkpoint);
    bool is_same = !status && stw_frozen_matches(&self->capture.frozen, checkpoint.bundle);
    size_t count = is_same ? stw_bundle_shard_count(checkpoint.bundle) : 0;
    stw_checkpoint_close(&checkpoint);
    if (!is_same) return stw_status_ignore(status, STW_DAMAGE_CODES);

    stw_path shard;
    STW_TRY(stw_path_format(&shard, "%s/%s.data-%05zu-of-%05zu", self->owner->guarded.text, name,
                            count - 1, count));
    STW_TRY(stw_fs_duplicate(self->shard.text, self->link.text));
    self->mended++;
    return stw_fs_rename(self->link.text, shard.text);
}

static stw_status *replace_all(mender *self) {
    stw_catalog catalog;
    stw_status *status = stw_catalog_read(self->owner->directory.text, false, &catalog);
    for (size_t i = 0; !status && i < catalog.names.count; i++)
        status = replace_if_same(self, catalog.names.items[i]);
    stw_catalog_free(&catalog);
    return status ? status : stw_fs_sync(self->owner->guarded.text);
}

static stw_status *mend(mender *self, const stw_state *state, const stw_bundle *newest) {
    stw_frozen *frozen = &self->capture.frozen;
    STW_TRY(stw_state_list_stored_frozen(state, newest, &frozen->entries));
    STW_TRY(stw_frozen_take_checksums(frozen));
    if (!stw_frozen_matches(frozen, newest))
        return stw_status_format(STW_DATA_LOSS, "the program no longer has all of those values");
    stw_commit *commit;
    stw_status *status = stw_commit_begin(self->owner, &(stw_save){0}, &commit);
    if (!status) status = write_shard(self, stw_commit_staging(commit));
    if (!status) status = replace_all(self);
    STW_TRY(stw_commit_end(commit, status));
    stw_log(STW_LOG_INFO, "wrote the frozen tensors again, for %zu checkpoint%s", self->mended,
            self->mended == 1 ? "" : "s");
    return NULL;
}

stw_status *stw_mend_frozen(const stw_owner *owner, stw_state *state, bool verifies_first) {
    stw_frozen_shard *shard = &state->frozen_shard;
    mender self = {.owner = owner};
    stw_checkpoint newest;
    stw_status *status = stw_open_newest_listed(owner->directory.text, STW_STATE_FILE, &newest);
    bool has_frozen = !status && newest.bundle && stw_bundle_frozen_count(newest.bundle) > 0;
    if (has_frozen && verifies_first)
        status = stw_frozen_look_for_damage(shard, newest.bundle, true);
    bool is_damaged = atomic_exchange(&shard->is_damaged, false);
    if (!status && has_frozen && is_damaged) status = mend(&self, state, newest.bundle);
    stw_capture_free(&self.capture);
    stw_checkpoint_close(&newest);
    return stw_status_annotate(status, "cannot mend the frozen tensors in '%s'",
                               owner->directory.text);
}
