#include "base/path.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/options.h"

stw_status *stw_path_format(stw_path *path, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path->text, sizeof path->text, format, arguments);
    va_end(arguments);
    if (length >= 0 && (size_t)length < sizeof path->text) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT, "the path '%.60s...' is longer than %d bytes",
                             path->text, PATH_MAX - 1);
}

const char *stw_path_base(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

stw_status *stw_path_parent(const char *path, stw_path *out) {
    const char *slash = strrchr(path, '/');
    if (!slash) return stw_path_format(out, ".");
    return stw_path_format(out, "%.*s", slash == path ? 1 : (int)(slash - path), path);
}

bool stw_path_is_url(const char *path) {
    return path && strncmp(path + strcspn(path, ":/"), "://", 3) == 0;
}

stw_status *stw_path_check_given(const char *path) {
    return stw_is_given(path) ? NULL : stw_status_format(STW_INVALID_ARGUMENT, "a path is empty");
}

stw_status *stw_path_check_local(const char *path) {
    if (!stw_path_is_url(path)) return stw_path_check_given(path);
    return stw_status_format(
        STW_INVALID_ARGUMENT,
        "'%s' is a URL, and this needs a local or mounted file system: only a "
        "run directory, with what its run writes there, can be in object storage",
        path);
}

stw_status *stw_path_absolute(const char *path, stw_path *out) {
    if (path[0] == '/' || stw_path_is_url(path)) return stw_path_format(out, "%s", path);
    stw_path here;
    if (!getcwd(here.text, sizeof here.text))
        return stw_status_from_errno(errno, "cannot find the directory that holds '%s'", path);
    return stw_path_format(out, "%s/%s", here.text, path);
}
