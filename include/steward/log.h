/* Where Steward's messages go. By default that is standard error, a line each. */
#ifndef STEWARD_LOG_H
#define STEWARD_LOG_H

#include <steward/api.h>

STW_BEGIN_DECLS

typedef enum stw_log_level {
    STW_LOG_INFO = 0,
    STW_LOG_WARNING = 1,
    STW_LOG_ERROR = 2,
} stw_log_level;

/* Called on any thread, one call at a time. `message` is lent, and has no final newline. The
 * handler must not call Steward. */
typedef void stw_log_fn(void *user, stw_log_level level, const char *message);

/* Sends the whole process's messages to `handler`, or to standard error again if it is NULL.
 * `user` is borrowed until the handler is replaced. Thread-safe. */
STW_API void stw_log_set_handler(stw_log_fn *handler, void *user);

/* Logs a line, without garbling a progress line on the terminal. Thread-safe. */
STW_API void stw_log(stw_log_level level, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

STW_END_DECLS

#endif
