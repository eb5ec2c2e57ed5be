/* The state file is a CheckpointState message in the text format of protocol buffers. */
#include "format/state_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/map.h"

#define LATEST "model_checkpoint_path"
#define ALL "all_model_checkpoint_paths"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

typedef struct {
    const char *start;
    const char *next; /* the text ends at its only NUL */
    stw_buffer string;
    char *latest;
    stw_names all;
} parser;

static stw_status *expected(const parser *in, const char *what) {
    size_t line = 1;
    for (const char *c = in->start; c < in->next; c++) line += *c == '\n';
    return stw_status_format(STW_DATA_LOSS, "line %zu of the checkpoint state: expected %s", line,
                             what);
}

/* Skips space and comments, and returns what follows. */
static char peek(parser *in) {
    for (;;) {
        in->next += strspn(in->next, " \t\n\v\f\r");
        if (*in->next != '#') return *in->next;
        in->next += strcspn(in->next, "\r\n");
    }
}

static bool take(parser *in, char wanted) {
    if (peek(in) != wanted) return false;
    in->next++;
    return true;
}

/* ---- Strings ---- */

/* Takes up to `most` digits, and returns how many there were. */
static size_t take_digits(parser *in, int base, size_t most, uint32_t *out) {
    const char *allowed = base == 8 ? "01234567" : DIGITS "abcdefABCDEF";
    char digits[9] = {0};
    size_t count = 0;
    while (count < most && *in->next && strchr(allowed, *in->next)) digits[count++] = *in->next++;
    *out = (uint32_t)strtoul(digits, NULL, base);
    return count;
}

static stw_status *append_byte(parser *in, uint32_t byte) {
    if (byte == 0 || byte > 0xff) return expected(in, "an escape for a byte from 1 to 255");
    return stw_buffer_append(&in->string, &(uint8_t){(uint8_t)byte}, 1);
}

static stw_status *take_unicode(parser *in, size_t digits) {
    uint32_t code;
    if (take_digits(in, 16, digits, &code) != digits || code > 0x10ffff ||
        (code >= 0xd800 && code <= 0xdfff))
        return expected(in, "the number of a Unicode character");
    if (code < 0x80) return append_byte(in, code);

    int following = 1 + (code >= 0x800) + (code >= 0x10000);
    STW_TRY(append_byte(in, (0xff80U >> following & 0xff) | code >> (6 * following)));
    while (following-- > 0) STW_TRY(append_byte(in, 0x80 | (code >> (6 * following) & 0x3f)));
    return NULL;
}

/* After a backslash. */
static stw_status *take_escape(parser *in) {
    static const char letters[] = "abfnrtv\\'\"?";
    static const char meanings[] = "\a\b\f\n\r\t\v\\'\"?";
    uint32_t byte;
    if (take_digits(in, 8, 3, &byte) > 0) return append_byte(in, byte);

    char letter = *in->next;
    if (!letter || !(strchr(letters, letter) || strchr("xuU", letter)))
        return append_byte(in, '\\'); /* as Python does, which suits a hand-typed C:\models */
    in->next++;
    if (letter == 'u' || letter == 'U') return take_unicode(in, letter == 'u' ? 4 : 8);
    if (letter != 'x') return append_byte(in, (uint8_t)meanings[strchr(letters, letter) - letters]);
    take_digits(in, 16, 2, &byte);
    return append_byte(in, byte);
}

/* Leaves the text in `in->string`. Strings that follow each other are joined. */
static stw_status *take_string(parser *in) {
    if (peek(in) != '"' && peek(in) != '\'') return expected(in, "a path in quotes");
    in->string.count = 0;
    while (peek(in) == '"' || peek(in) == '\'') {
        char quote = *in->next++;
        while (*in->next != quote) {
            if (!*in->next || *in->next == '\n') return expected(in, "a closing quote");
            char c = *in->next++;
            STW_TRY(c == '\\' ? take_escape(in) : append_byte(in, (uint8_t)c));
        }
        in->next++;
    }
    return stw_buffer_append(&in->string, "", 1);
}

/* ---- Fields ---- */

static stw_status *take_latest(parser *in) {
    STW_TRY(take_string(in));
    free(in->latest);
    return stw_copy_text((const char *)in->string.items, &in->latest);
}

static stw_status *take_path(parser *in) {
    STW_TRY(take_string(in));
    const char *path = (const char *)in->string.items;
    return *path ? stw_names_add(&in->all, path) : NULL;
}

/* Steward has no use for the value, so its spelling is not checked. */
static stw_status *skip_timestamp(parser *in) {
    peek(in);
    size_t size = strspn(in->next, DIGITS LETTERS "+-.");
    in->next += size;
    return size > 0 ? NULL : expected(in, "a number");
}

typedef struct {
    const char *name;
    stw_status *(*take_value)(parser *in);
    bool repeated;
} field;

static const field fields[] = {
    {LATEST, take_latest, false},
    {ALL, take_path, true},
    {"all_model_checkpoint_timestamps", skip_timestamp, true},
    {"last_preserved_timestamp", skip_timestamp, false},
};

static stw_status *take_values(parser *in, const field *kind) {
    if (!take(in, ':')) return expected(in, "a colon");
    if (!kind->repeated || !take(in, '[')) return kind->take_value(in);
    if (take(in, ']')) return NULL;
    do STW_TRY(kind->take_value(in));
    while (take(in, ','));
    return take(in, ']') ? NULL : expected(in, "a comma or a closing bracket");
}

static stw_status *take_field(parser *in) {
    size_t size = strspn(in->next, LETTERS DIGITS "_");
    for (size_t i = 0; i < STW_COUNT(fields); i++) {
        if (strlen(fields[i].name) != size || memcmp(fields[i].name, in->next, size) != 0) continue;
        in->next += size;
        STW_TRY(take_values(in, &fields[i]));
        if (!take(in, ',')) take(in, ';');
        return NULL;
    }
    return expected(in, "a field such as " LATEST);
}

/* ---- The file ---- */

/* A path that is listed twice keeps its last position, which is the newest. */
static stw_status *append_each_once(const stw_names *paths, stw_names *out) {
    stw_map newest = {0};
    stw_status *status = NULL;
    for (size_t i = paths->count; !status && i-- > 0;)
        status = stw_map_put_text(&newest, paths->items[i], paths->items[i]);
    for (size_t i = 0; !status && i < paths->count; i++)
        if (stw_map_get_text(&newest, paths->items[i]) == paths->items[i])
            status = stw_names_add(out, paths->items[i]);
    stw_map_free(&newest);
    return status;
}

static stw_status *parse(parser *in, size_t size, stw_names *out) {
    if (strlen(in->start) != size) {
        in->next += strlen(in->start);
        return expected(in, "UTF-8 text, and found a zero byte");
    }
    if (strncmp(in->next, "\xef\xbb\xbf", 3) == 0) in->next += 3;
    while (peek(in)) STW_TRY(take_field(in));
    if (!in->latest || !*in->latest)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "Invalid checkpoint state: it names no " LATEST);
    STW_TRY(stw_names_add(&in->all, in->latest));
    return append_each_once(&in->all, out);
}

static stw_status *check_size(size_t size, stw_code code) {
    if (size <= STW_STATE_FILE_LIMIT) return NULL;
    return stw_status_format(code, "the checkpoint state has %zu bytes, and the limit is %zu", size,
                             STW_STATE_FILE_LIMIT);
}

stw_status *stw_state_file_parse(const char *text, size_t size, stw_names *out) {
    char *copy = NULL;
    stw_status *status = check_size(size, STW_DATA_LOSS);
    if (!status && !(copy = strndup(size > 0 ? text : "", size))) status = stw_out_of_memory();
    parser in = {.start = copy, .next = copy};
    if (!status) status = parse(&in, size, out);
    if (status) stw_names_free(out);
    stw_buffer_free(&in.string);
    stw_names_free(&in.all);
    free(in.latest);
    free(copy);
    return status;
}

/* Writes plain ASCII, which reads the same in every locale. */
static stw_status *append_field(stw_buffer *out, const char *name, const char *path) {
    STW_TRY(stw_buffer_append(out, name, strlen(name)));
    STW_TRY(stw_buffer_append(out, ": \"", 3));
    for (const uint8_t *c = (const uint8_t *)path; *c; c++) {
        char spelling[5] = {(char)*c};
        if (*c < ' ' || *c > '~')
            (void)snprintf(spelling, sizeof spelling, "\\%03o", *c);
        else if (*c == '"' || *c == '\\')
            (void)snprintf(spelling, sizeof spelling, "\\%c", *c);
        STW_TRY(stw_buffer_append(out, spelling, strlen(spelling)));
    }
    return stw_buffer_append(out, "\"\n", 2);
}

stw_status *stw_state_file_format(const stw_names *paths, stw_buffer *out) {
    if (paths->count == 0)
        return stw_status_format(STW_INVALID_ARGUMENT, "a checkpoint state needs a path");
    size_t start = out->count;
    STW_TRY(append_field(out, LATEST, paths->items[paths->count - 1]));
    for (size_t i = 0; i < paths->count; i++) STW_TRY(append_field(out, ALL, paths->items[i]));
    return check_size(out->count - start, STW_RESOURCE_EXHAUSTED);
}
