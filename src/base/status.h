/* The internal interface of statuses, beyond <steward/status.h>. */
#ifndef STW_BASE_STATUS_H
#define STW_BASE_STATUS_H

#include <steward/status.h>

#include "base/export.h"

/* Returns a static status, so it allocates nothing. */
STW_SHARED STW_MUST_USE stw_status *stw_out_of_memory(void) __attribute__((returns_nonnull));

/* "<what was tried>: <strerror>", with the code that suits `error`. That is never a code that a
 * session retries, or treats as the end of the input. */
STW_SHARED STW_MUST_USE stw_status *stw_status_from_errno(int error, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));

/* Whether the message names this system error, as ours and TensorFlow's do. */
bool stw_status_has_errno(const stw_status *status, int error);

/* Passes each later message through `fn`, which returns a replacement from malloc(), or NULL to
 * keep the message. */
typedef char *stw_rewrite_fn(const char *message);
void stw_status_rewrite_with(stw_rewrite_fn *fn);

/* Whether a URL's query, the part after '?', seems to hold a secret. Messages mask such a query. */
bool stw_query_has_secret(const char *query, size_t length);

/* Removes every occurrence of `text` from the message. */
void stw_status_omit(stw_status *status, const char *text);

/* An error about NaN, which a rollback may cure. Its message ends with STW_NAN_ADVICE. It stays a
 * NaN error when it is cloned or annotated. */
#define STW_NAN_ADVICE ": lower the learning rate, check the data, or turn rollback on"
STW_SHARED STW_MUST_USE stw_status *stw_nan_error(const char *format, ...)
    __attribute__((format(printf, 1, 2), returns_nonnull));
STW_SHARED bool stw_status_is_nan(const stw_status *status);

/* Describes a save that was refused for NaN, which may be long after the step that produced the
 * NaN. */
typedef struct stw_refused_save {
    int64_t step;      /* of that save; -1 if the error is of another kind, or there is no step */
    int64_t good_step; /* of the checkpoint before it */
} stw_refused_save;

void stw_status_set_refused_save(stw_status *status, stw_refused_save save);
stw_refused_save stw_status_refused_save(const stw_status *status);

/* Whether `status` is an error with one of these codes. */
STW_SHARED bool stw_status_in(const stw_status *status, uint32_t codes);

/* Takes `status`, and returns NULL in its place if it has one of these codes. */
STW_SHARED STW_MUST_USE stw_status *stw_status_ignore(stw_status *status, uint32_t codes);

/* Logs `status` as a warning and frees it, for an error that cannot be returned. */
STW_SHARED void stw_status_warn(stw_status *status);

#endif
