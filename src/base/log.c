#include "base/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static stw_log_fn *current_handler;
static void *current_user;
static bool line_is_drawn;

void stw_log_set_handler(stw_log_fn *handler, void *user) {
    pthread_mutex_lock(&mutex);
    current_handler = handler;
    current_user = user;
    pthread_mutex_unlock(&mutex);
}

static const char *label(stw_log_level level) {
    return level == STW_LOG_ERROR ? "error: " : level == STW_LOG_WARNING ? "warning: " : "";
}

/* A log that cannot be written is no reason to stop training, so write errors are dropped. */
static void deliver(stw_log_level level, const char *message) {
    pthread_mutex_lock(&mutex);
    if (current_handler) {
        current_handler(current_user, level, message);
    } else {
        (void)fprintf(stderr, "%ssteward: %s%s\n", line_is_drawn ? ERASE_LINE : "", label(level),
                      message);
        line_is_drawn = false;
    }
    pthread_mutex_unlock(&mutex);
}

/* A name from a file must not give the terminal commands. */
static void mask_controls(char *message) {
    for (unsigned char *at = (unsigned char *)message; *at; at++) {
        if (at[0] == 0xC2 && at[1] >= 0x80 && at[1] < 0xA0) at[0] = at[1] = '?'; /* C1, in UTF-8 */
        if ((*at < ' ' && *at != '\n' && *at != '\t') || *at == 0x7F) *at = '?';
    }
}

void stw_log(stw_log_level level, const char *format, ...) {
    char *message = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&message, format, arguments);
    va_end(arguments);
    if (length >= 0 && stw_log_is_terminal()) mask_controls(message);
    deliver(level, length < 0 ? format : message);
    if (length >= 0) free(message);
}

bool stw_log_is_terminal(void) {
    pthread_mutex_lock(&mutex);
    bool is_terminal = !current_handler && isatty(STDERR_FILENO);
    pthread_mutex_unlock(&mutex);
    return is_terminal;
}

void stw_log_redraw(const char *text) {
    /* A line that wraps cannot be erased. */
    struct winsize window = {0};
    int columns =
        ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col ? window.ws_col : 80;
    pthread_mutex_lock(&mutex);
    (void)fprintf(stderr, ERASE_LINE "%.*s", columns - 1, text);
    line_is_drawn = true;
    pthread_mutex_unlock(&mutex);
}

void stw_line_append(stw_line *line, const char *format, ...) {
    size_t used = strlen(line->text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line->text + used, sizeof line->text - used, format, arguments);
    va_end(arguments);
}
