/* Expands the sources that a user typed, such as "part-*.csv:1-4", to a list of files. All
 * thread-safe. */
#ifndef STW_DATA_FILES_H
#define STW_DATA_FILES_H

#include <sys/types.h>

#include "base/memory.h"

#define STW_DATA_MAX_FILES 100000 /* for one input */

typedef struct stw_file_id {
    dev_t device;
    ino_t inode;
} stw_file_id;

typedef struct stw_data_file {
    char *path;
    stw_file_id id;
    const char *input, *source; /* borrowed */
    const char *selector;       /* the columns or the member, at the end of `source`; or NULL */
    bool from_pattern;
} stw_data_file;

typedef STW_ARRAY(stw_data_file) stw_data_files;

/* Adds the files of each source, at least one. Free the list after a failure too. */
STW_MUST_USE stw_status *stw_data_files_find(const char *input, const char *const *sources,
                                             size_t count, stw_data_files *out);

void stw_data_files_free(stw_data_files *files);

/* Takes `status`, and puts the source, the input and the file before its message. */
STW_MUST_USE stw_status *stw_in_file(const stw_data_file *file, stw_status *status);

#endif
