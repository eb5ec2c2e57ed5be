#include "base/log.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/mount.h"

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

static bool is_sigpipe_pending(void) {
    sigset_t pending;
    return sigpending(&pending) == 0 && sigismember(&pending, SIGPIPE) == 1;
}

/* A log that cannot be written is no reason to stop training, so write errors are dropped, and so
 * is the SIGPIPE of a lost reader. The program's own handling of that signal stays as it is. */
__attribute__((format(printf, 1, 2))) static void print(const char *format, ...) {
    sigset_t sigpipe, mask;
    sigemptyset(&sigpipe);
    sigaddset(&sigpipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &sigpipe, &mask);
    bool was_pending = is_sigpipe_pending();

    va_list arguments;
    va_start(arguments, format);
    bool has_failed = vfprintf(stderr, format, arguments) < 0 || fflush(stderr) != 0;
    va_end(arguments);
    if (has_failed && errno == EPIPE) {
        (void)sigtimedwait(&sigpipe, NULL, &(struct timespec){0});
        if (was_pending && !is_sigpipe_pending()) (void)raise(SIGPIPE); /* the two had merged */
    }
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

/* Replaces control characters, so that a name read from a file cannot send escape sequences to a
 * terminal, now or when the log is shown later. */
static void mask_controls(char *message) {
    for (unsigned char *at = (unsigned char *)message; *at; at++) {
        if (at[0] == 0xC2 && at[1] >= 0x80 && at[1] < 0xA0) at[0] = at[1] = '?'; /* C1, in UTF-8 */
        if ((*at < ' ' && *at != '\n' && *at != '\t') || *at == 0x7F) *at = '?';
    }
}

static _Thread_local bool is_thread_muted;

bool stw_log_mute(bool is_muted) {
    bool was_muted = is_thread_muted;
    is_thread_muted = is_muted;
    return was_muted;
}

void stw_log(stw_log_level level, const char *format, ...) {
    if (is_thread_muted && level != STW_LOG_ERROR) return;
    char *message = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&message, format, arguments);
    va_end(arguments);
    char *shown = length < 0 ? NULL : stw_mount_show_urls(message);
    if (shown) free(message), message = shown;
    const char *text = length < 0 ? format : message;

    pthread_mutex_lock(&mutex);
    if (current_handler) {
        current_handler(current_user, level, text);
    } else {
        if (length >= 0) mask_controls(message);
        print("%ssteward: %s%s\n", line_is_drawn ? ERASE_LINE : "", label(level), text);
        line_is_drawn = false;
    }
    pthread_mutex_unlock(&mutex);
    if (length >= 0) free(message);
}

bool stw_log_is_terminal(void) {
    pthread_mutex_lock(&mutex);
    bool is_terminal = !current_handler && isatty(STDERR_FILENO);
    pthread_mutex_unlock(&mutex);
    return is_terminal;
}

/* A line that wraps cannot be erased. */
int stw_log_line_width(void) {
    struct winsize window = {0};
    return (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col ? window.ws_col : 80) -
           1;
}

void stw_log_redraw(const char *text) {
    int width = stw_log_line_width();
    pthread_mutex_lock(&mutex);
    print(ERASE_LINE "%.*s", width, text);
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
