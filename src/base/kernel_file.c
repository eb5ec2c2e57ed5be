#include "base/kernel_file.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/path.h"

void stw_kernel_file_lines(const char *directory, const char *name,
                           void (*visit)(void *user, char *line), void *user) {
    stw_path path;
    stw_status *status = stw_path_format(&path, "%s/%s", directory, name);
    FILE *file = status ? NULL : fopen(path.text, "re");
    stw_status_free(status);
    if (!file) return;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        visit(user, line);
    }
    free(line);
    (void)fclose(file); /* nothing was written */
}

typedef struct {
    stw_kernel_size *sizes;
    size_t count;
} search;

static void read_size(stw_kernel_size *size, const char *line) {
    size_t length = strlen(size->key);
    if (strncmp(line, size->key, length) != 0) return;
    const char *digits = line + length + strspn(line + length, " \t");
    if (!isdigit((unsigned char)*digits)) return;
    char *unit;
    size->bytes = strtoull(digits, &unit, 10);
    if (strcmp(unit, " kB") == 0) size->bytes *= 1024;
}

static void read_sizes(void *user, char *line) {
    const search *self = user;
    for (size_t i = 0; i < self->count; i++) read_size(&self->sizes[i], line);
}

void stw_kernel_file_sizes(const char *directory, const char *name, stw_kernel_size *sizes,
                           size_t count) {
    stw_kernel_file_lines(directory, name, read_sizes, &(search){sizes, count});
}
