/* Paths as values, so that building one needs no clean-up. */
#ifndef STW_BASE_PATH_H
#define STW_BASE_PATH_H

#include <limits.h>

#include "base/status.h"

typedef struct stw_path {
    char text[PATH_MAX];
} stw_path;

STW_SHARED STW_MUST_USE stw_status *stw_path_format(stw_path *path, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* What follows the last slash. */
STW_SHARED const char *stw_path_base(const char *path);

/* What comes before the last slash; "." if there is none. */
STW_SHARED STW_MUST_USE stw_status *stw_path_parent(const char *path, stw_path *out);

STW_SHARED bool stw_path_is_url(const char *path);

/* Refuses an empty path. */
STW_MUST_USE stw_status *stw_path_check_given(const char *path);

/* Also refuses a URL such as gs://bucket/run, which would otherwise be taken for a
 * local folder called "gs:". */
STW_SHARED STW_MUST_USE stw_status *stw_path_check_local(const char *path);

/* Pins a relative path to the current directory, so that a later chdir() does not move it. A URL
 * stays as it is. */
STW_SHARED STW_MUST_USE stw_status *stw_path_absolute(const char *path, stw_path *out);

#endif
