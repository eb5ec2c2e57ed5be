#include "tensorflow/keras/names.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char *skip_numbers(const char *text) {
    while (*text == '_' && isdigit((unsigned char)text[1]))
        text += 1 + strspn(text + 1, "0123456789");
    return text;
}

size_t stw_keras_stem_length(const char *name, size_t length) {
    size_t stem = 0;
    while (stem < length && skip_numbers(name + stem) != name + length) stem++;
    return stem;
}

bool stw_keras_are_alike(const char *a, const char *b) {
    for (;; a++, b++) {
        a = skip_numbers(a);
        b = skip_numbers(b);
        if (*a != *b || !*a) return *a == *b;
    }
}

const char *stw_keras_last_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *stw_keras_next_name(const char *path) {
    path += strcspn(path, "/");
    return path + (*path == '/');
}

const char *stw_keras_path_after(const char *path, const char *name) {
    size_t length = strlen(name);
    if (strncmp(path, name, length) != 0) return NULL;
    if (path[length] == '/') return &path[length + 1];
    return length == 0 || !path[length] ? &path[length] : NULL;
}

bool stw_keras_ends_in(const char *path, const char *end) {
    while (*path && strcmp(path, end) != 0) path = stw_keras_next_name(path);
    return *path;
}

bool stw_keras_paths_overlap(const char *a, const char *b) {
    return strcmp(a, b) == 0 || stw_keras_ends_in(a, b) || stw_keras_ends_in(b, a);
}

/* Takes the last name off the first `*length` bytes of the path, and gives its number or 0. */
static long pop_number(const char *path, size_t *length) {
    const char *slash = memrchr(path, '/', *length), *name = slash ? slash + 1 : path;
    size_t size = *length - (size_t)(name - path), stem = stw_keras_stem_length(name, size);
    *length = slash ? (size_t)(slash - path) : 0;
    return stem < size ? strtol(name + stem + 1, NULL, 10) : 0;
}

/* Orders two paths by the innermost names whose numbers differ. */
static int compare_numbers(const char *a, const char *b) {
    for (size_t a_length = strlen(a), b_length = strlen(b); a_length > 0 && b_length > 0;) {
        long first = pop_number(a, &a_length), second = pop_number(b, &b_length);
        if (first != second) return first < second ? -1 : 1;
    }
    return 0;
}

bool stw_keras_orders_differ(const char *a, const char *b, const char *other_a,
                             const char *other_b) {
    return stw_keras_are_alike(stw_keras_last_name(a), stw_keras_last_name(b)) &&
           compare_numbers(a, b) * compare_numbers(other_a, other_b) < 0;
}
