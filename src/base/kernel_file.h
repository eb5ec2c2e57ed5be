/* Reads the text files of /proc and /sys. They have no size and are on no disk, so they do not go
 * through base/fs.h. A file that cannot be read counts as empty. */
#ifndef STW_BASE_KERNEL_FILE_H
#define STW_BASE_KERNEL_FILE_H

#include <stddef.h>
#include <stdint.h>

#include "base/export.h"

/* Lends each line of `directory/name`, without its newline, to `visit`, which may change it. */
void stw_kernel_file_lines(const char *directory, const char *name,
                           void (*visit)(void *user, char *line), void *user);

/* A line "KEY 123", "KEY 123 kB", or with an empty key "123". */
typedef struct stw_kernel_size {
    const char *key;
    uint64_t bytes; /* left as it is if no line gives a number */
} stw_kernel_size;

STW_SHARED void stw_kernel_file_sizes(const char *directory, const char *name,
                                      stw_kernel_size *sizes, size_t count);

#endif
