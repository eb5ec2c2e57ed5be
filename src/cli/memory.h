/* Memory for the command's names, lists and settings. It lasts until the process ends, and running
 * out ends the process, so neither needs handling. Not for what is made in every step. */
#ifndef STW_CLI_MEMORY_H
#define STW_CLI_MEMORY_H

#include <stddef.h>

#define STW_CLI_COUNT(array) (sizeof(array) / sizeof *(array))

/* Allocates `count` zeroed elements. */
#define STW_CLI_NEW(type, count) ((type *)stw_cli_allocate((count), sizeof(type)))
void *stw_cli_allocate(size_t count, size_t size) __attribute__((returns_nonnull));

char *stw_cli_format(const char *format, ...)
    __attribute__((format(printf, 1, 2), returns_nonnull));

/* Returns "list, item", or just `item` if `list` is NULL. */
const char *stw_cli_append(const char *list, const char *item);

/* Returns `allocation`, or ends the process if it is NULL. */
void *stw_cli_require(void *allocation) __attribute__((returns_nonnull));

#endif
