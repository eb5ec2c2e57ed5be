#include "cli/text.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "base/mount.h"
#include "base/utf8.h"
#include "cli/memory.h"

/* Returns the bytes of the character at `text` if it is safe to print, or else 0. */
static size_t measure(const char *text, size_t size, const char *allowed, int *out_columns) {
    *out_columns = 0;
    if (*text && strchr(allowed, *text)) return 1;
    uint32_t code;
    size_t length = stw_utf8_decode(text, size, &code);
    if (length == 0 || code == 0) return 0;
    *out_columns = wcwidth((wchar_t)code);
    return *out_columns < 0 ? 0 : length;
}

int stw_cli_escape(FILE *stream, const char *text, size_t size, const char *allowed) {
    int total = 0;
    for (const char *end = text + size; text < end;) {
        int columns;
        size_t length = measure(text, (size_t)(end - text), allowed, &columns);
        if (stream && length) (void)fwrite(text, 1, length, stream);
        if (stream && !length) (void)fprintf(stream, "\\x%02x", (unsigned char)*text);
        total += length ? columns : (int)strlen("\\xNN");
        text += length ? length : 1;
    }
    return total;
}

int stw_cli_width(const char *text) {
    return stw_cli_escape(NULL, text, strlen(text), "");
}

const char *stw_cli_escaped(const char *text) {
    size_t room = strlen("\\xNN") * strlen(text) + 1;
    char *escaped = STW_CLI_NEW(char, room);
    FILE *stream = stw_cli_require(fmemopen(escaped, room, "w"));
    stw_cli_escape(stream, text, strlen(text), "");
    (void)fclose(stream); /* it all fits */
    return escaped;
}

void stw_cli_print(const char *format, ...) {
    char *line;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&line, format, arguments);
    va_end(arguments);
    char *shown = stw_mount_show_urls(stw_cli_require(length < 0 ? NULL : line));
    stw_cli_escape(stdout, shown ? shown : line, shown ? strlen(shown) : (size_t)length, "");
    free(shown);
    (void)putchar('\n');
    free(line);
}

void stw_cli_log_safely(void *user, stw_log_level level, const char *message) {
    (void)user;
    static const char *const labels[] = {"", "warning: ", "error: "};
    (void)fprintf(stderr, "steward: %s", labels[level]);
    stw_cli_escape(stderr, message, strlen(message), "\n\t");
    (void)fputc('\n', stderr);
}

void stw_cli_log_quietly(void *user, stw_log_level level, const char *message) {
    if (level > STW_LOG_INFO) stw_cli_log_safely(user, level, message);
}
