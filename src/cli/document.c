#include "cli/document.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/mount.h"
#include "cli/memory.h"
#include "cli/text.h"

static void *allocate_or_exit(size_t size) {
    return stw_cli_require(malloc(size));
}

void stw_document_set_up(void) {
    json_set_alloc_funcs(allocate_or_exit, free);
}

json_t *stw_document_set(json_t *object, const char *key, json_t *value) {
    return stw_cli_require(json_object_set_new(object, key, value) == 0 ? value : NULL);
}

json_t *stw_document_add(json_t *array, json_t *value) {
    return stw_cli_require(json_array_append_new(array, value) == 0 ? value : NULL);
}

json_t *stw_document_bytes(const char *data, size_t size) {
    json_t *value = json_stringn(size ? data : "", size);
    if (value) return value;

    char *escaped = NULL;
    size_t length;
    FILE *stream = stw_cli_require(open_memstream(&escaped, &length));
    stw_cli_escape(stream, data, size, "");
    value = json_string(stw_cli_require(fclose(stream) == 0 ? escaped : NULL));
    free(escaped);
    return value;
}

json_t *stw_document_text(const char *text) {
    if (!text) return json_null();
    char *shown = stw_mount_show_urls(text);
    json_t *value = stw_document_bytes(shown ? shown : text, strlen(shown ? shown : text));
    free(shown);
    return value;
}

json_t *stw_document_number(double value) {
    if (isfinite(value)) return json_real(value);
    return json_string(isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
}

json_t *stw_document_tensor_info(const stw_tensor_info *info) {
    json_t *shape = info->rank < 0 ? json_null() : json_array();
    for (int i = 0; i < info->rank; i++)
        stw_document_add(shape, info->dims[i] < 0 ? json_null() : json_integer(info->dims[i]));
    return json_pack("{so ss so}", "name", stw_document_text(info->name), "dtype",
                     stw_dtype_name(info->dtype), "shape", shape);
}

/* The output is ASCII, since a terminal takes some other characters for commands. */
void stw_document_dump(const json_t *value, size_t flags) {
    (void)json_dumpf(value, stdout, flags | JSON_ENSURE_ASCII);
}

/* ---- As text ---- */

static void show_scalar(FILE *stream, const json_t *value, const char *if_null) {
    if (json_is_string(value))
        stw_cli_escape(stream, json_string_value(value), json_string_length(value), "");
    else if (json_is_integer(value))
        (void)fprintf(stream, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_real(value))
        (void)fprintf(stream, "%.7g", json_real_value(value));
    else
        (void)fputs(json_is_true(value) ? "yes" : json_is_false(value) ? "no" : if_null, stream);
}

char *stw_document_show(const json_t *value) {
    char *text = NULL;
    size_t length;
    FILE *stream = stw_cli_require(open_memstream(&text, &length));
    if (json_is_array(value)) {
        (void)fputc('[', stream);
        for (size_t i = 0; i < json_array_size(value); i++) {
            if (i > 0) (void)fputs(", ", stream);
            show_scalar(stream, json_array_get(value, i), "?");
        }
        (void)fputc(']', stream);
    } else {
        show_scalar(stream, value, "");
    }
    return stw_cli_require(fclose(stream) == 0 ? text : NULL);
}

static bool has_value(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return value && !json_is_null(value);
}

static char *label_of(const char *key) {
    char *label = stw_cli_format("%s", key);
    for (char *at = label; (at = strchr(at, '_'));) *at = ' ';
    return label;
}

void stw_document_print_fields(const json_t *object, const char *const *keys) {
    for (; *keys; keys++) {
        if (!has_value(object, *keys)) continue;
        char *text = stw_document_show(json_object_get(object, *keys));
        stw_cli_print("%s: %s", label_of(*keys), text);
        free(text);
    }
}

/* Returns a column's width, or 0 if no row has a value in it. */
static int width_of(const json_t *rows, const char *key) {
    int width = 0;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        char *text = stw_document_show(json_object_get(json_array_get(rows, i), key));
        width = MAX(width, stw_cli_width(text));
        free(text);
    }
    return width > 0 ? MAX(width, stw_cli_width(key)) : 0;
}

/* Prints the header if `row` is NULL. Padding is held back until a cell follows, so no line ends in
 * spaces. */
static void print_row(const json_t *row, const char *const *keys, const int *widths) {
    enum { GAP = 2 };
    int padding = 0;
    for (size_t i = 0; keys[i]; i++) {
        if (widths[i] == 0) continue;
        char *cell = row ? stw_document_show(json_object_get(row, keys[i])) : NULL;
        const char *text = cell ? cell : label_of(keys[i]);
        padding += GAP;
        if (*text) (void)printf("%*s%s", padding, "", text);
        padding = (*text ? 0 : padding) + widths[i] - stw_cli_width(text);
        free(cell);
    }
    (void)putchar('\n');
}

void stw_document_print_table(const char *title, const json_t *rows, const char *const *keys) {
    if (json_array_size(rows) == 0) return;
    size_t count = 0;
    while (keys[count]) count++;
    int *widths = STW_CLI_NEW(int, count);
    for (size_t i = 0; i < count; i++) widths[i] = width_of(rows, keys[i]);

    (void)putchar('\n');
    stw_cli_print("%s:", title);
    print_row(NULL, keys, widths);
    for (size_t i = 0; i < json_array_size(rows); i++)
        print_row(json_array_get(rows, i), keys, widths);
}
