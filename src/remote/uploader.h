/* The writer of a run in object storage. The run saves into a local directory, and a thread uploads
 * that as it was after its latest change. Every call but the close is thread-safe. */
#ifndef STW_REMOTE_UPLOADER_H
#define STW_REMOTE_UPLOADER_H

#include "remote/mirror.h"

typedef struct stw_uploader stw_uploader;

/* Takes the run over. */
STW_MUST_USE stw_status *stw_uploader_open(const char *url, stw_uploader **out);

/* Tries once to upload what is left. `self` may be NULL. */
void stw_uploader_close(stw_uploader *self);

stw_mirror *stw_uploader_mirror(const stw_uploader *self);

/* The uploader gives up once no upload has worked for this long. */
void stw_uploader_set_retry_secs(stw_uploader *self, double seconds);

/* Queues the directory for upload as it is now, in place of any version that is still waiting. No
 * change may be under way in it. */
STW_MUST_USE stw_status *stw_uploader_submit(stw_uploader *self);

/* Appends the listed checkpoints that are not uploaded, and not being uploaded. */
STW_MUST_USE stw_status *stw_uploader_list_waiting(stw_uploader *self, stw_names *out);

/* Fails once the uploader has given up, or another launch has taken the run over. */
STW_MUST_USE stw_status *stw_uploader_check(stw_uploader *self);
bool stw_uploader_has_failed(const stw_uploader *self);

/* How long the latest upload took, or 0. */
double stw_uploader_secs(const stw_uploader *self);

/* Returns how much longer a failing upload may be retried. The deadline only ever moves closer. */
typedef double stw_secs_left_fn(void *user);

/* Waits until the store has what was submitted. A failure to send only events is a warning. If
 * `secs_left` is NULL, a failing upload is retried for a minute. */
STW_MUST_USE stw_status *stw_uploader_flush(stw_uploader *self, stw_secs_left_fn *secs_left,
                                            void *user);

#endif
