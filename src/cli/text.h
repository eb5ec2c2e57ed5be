/* Output for people. Names come from files, so whatever is not printable is shown as \xNN. An error
 * in writing sticks to the stream, where stw_cli_finish() finds it. */
#ifndef STW_CLI_TEXT_H
#define STW_CLI_TEXT_H

#include <stdio.h>

#include <steward/log.h>

/* Writes `size` bytes as valid UTF-8, and returns the columns that they take. It lets the control
 * characters in `allowed` through. With a NULL stream it only measures. */
int stw_cli_escape(FILE *stream, const char *text, size_t size, const char *allowed);

/* Returns `text` escaped in the same way. The result lasts until the process ends. */
const char *stw_cli_escaped(const char *text);

/* Returns the columns that `text` takes once it is escaped. */
int stw_cli_width(const char *text);

/* Prints one line on standard output. */
void stw_cli_print(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Log handlers that escape their messages. The second shows only warnings and errors. */
stw_log_fn stw_cli_log_safely;
stw_log_fn stw_cli_log_quietly;

#endif
