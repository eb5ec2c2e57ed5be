#include "cli/memory.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct block {
    struct block *older;
    max_align_t data[];
} block;

static block *newest; /* keeps every block reachable, for leak checkers */

void *stw_cli_require(void *allocation) {
    if (allocation) return allocation;
    (void)fputs("steward: error: out of memory\n", stderr);
    _Exit(EXIT_FAILURE);
}

void *stw_cli_allocate(size_t count, size_t size) {
    bool fits = count <= (SIZE_MAX - sizeof(block)) / size;
    block *added = stw_cli_require(fits ? calloc(1, sizeof(block) + count * size) : NULL);
    added->older = newest;
    newest = added;
    return added->data;
}

char *stw_cli_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);

    char *text = STW_CLI_NEW(char, size);
    va_start(arguments, format);
    (void)vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

const char *stw_cli_append(const char *list, const char *item) {
    return list ? stw_cli_format("%s, %s", list, item) : item;
}
