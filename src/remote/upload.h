/* One launch's changes to a run in object storage. One thread at a time uses it. */
#ifndef STW_REMOTE_UPLOAD_H
#define STW_REMOTE_UPLOAD_H

#include "remote/mirror.h"
#include "remote/version.h"

/* It starts as {mirror}. */
typedef struct stw_upload {
    stw_mirror *mirror;
    stw_event_uploads events;
    unsigned folders_made, manifests_written, last_confirmed;
    bool may_have_incomplete; /* an earlier launch may have been killed in an upload */
    bool has_warned_of_garbage;
    bool has_lost_run; /* a later launch has taken the run over, or it was deleted */
} stw_upload;

/* Takes the run over, and fills the mirror. */
STW_MUST_USE stw_status *stw_upload_begin(stw_upload *self);

/* Success means that the store has `version`, and that any later launch will find it. After a
 * failure the store has that version or an earlier one, intact, and this may be called again. */
STW_MUST_USE stw_status *stw_upload_version(stw_upload *self, const stw_version *version);

/* Uploads only the events. stw_upload_version() uploads them too. */
STW_MUST_USE stw_status *stw_upload_events(stw_upload *self);

/* Records in the store that the launch has ended, and was not killed. */
STW_MUST_USE stw_status *stw_upload_end(stw_upload *self);

#endif
