#include "base/check_mode.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/mount.h"

static stw_path scratch; /* empty outside a check; only the constructor changes it */

bool stw_is_in_check_mode(void) {
    return scratch.text[0] != '\0';
}

/* ---- Reports ---- */

/* Names the directory by a descriptor, since a socket's address has room for only a short path. */
static bool connect_to_command(int connection) {
    int directory = open(scratch.text, O_PATH | O_CLOEXEC);
    if (directory < 0) return false;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" STW_CHECK_SOCKET,
                   directory);
    bool is_connected =
        TEMP_FAILURE_RETRY(connect(connection, (struct sockaddr *)&address, sizeof address)) == 0;
    return close(directory) == 0 && is_connected;
}

static bool exchange(const stw_check_report *report) {
    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (connection < 0) return false;
    char answer;
    bool is_answered =
        connect_to_command(connection) &&
        TEMP_FAILURE_RETRY(send(connection, report, sizeof *report, MSG_NOSIGNAL)) > 0 &&
        TEMP_FAILURE_RETRY(recv(connection, &answer, 1, 0)) == 1;
    return close(connection) == 0 && is_answered;
}

stw_status *stw_check_mode_report(const void *run, stw_check_event event, int64_t number,
                                  const char *text) {
    if (!stw_is_in_check_mode()) return NULL;
    stw_check_report report = {STW_CHECK_VERSION, (int32_t)event, (uintptr_t)run, number, ""};
    (void)snprintf(report.text, sizeof report.text, "%s", text);
    if (exchange(&report)) return NULL;
    return stw_status_format(
        STW_FAILED_PRECONDITION,
        "`steward check` does not answer in '%s': outside a check, unset " STW_CHECK_VARIABLE,
        scratch.text);
}

stw_status *stw_check_mode_report_value(const void *run, const char *name, double value) {
    int64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return stw_check_mode_report(run, STW_CHECK_VALUE, bits, name);
}

stw_status *stw_check_mode_refuse(const char *action, const char *object) {
    if (!stw_is_in_check_mode()) return NULL;
    stw_path text;
    STW_TRY(stw_path_format(&text, "%s '%s'", action, object));
    return stw_check_mode_report(NULL, STW_CHECK_REFUSED, 0, text.text);
}

/* ---- Paths ---- */

static bool is_in_scratch(const char *path) {
    size_t length = strlen(scratch.text);
    return strncmp(path, scratch.text, length) == 0 && path[length] == '/';
}

/* Resolves "." and ".." by the text alone, so that no path leads out of the scratch directory. */
static stw_status *map_into_scratch(const char *path, stw_path *out) {
    STW_TRY(stw_path_check_given(path));
    stw_path absolute, plain = {""};
    STW_TRY(stw_path_absolute(path, &absolute));
    char *rest, *end = plain.text;
    for (char *part = absolute.text; (part = strtok_r(part, "/", &rest)); part = NULL) {
        if (strcmp(part, "..") == 0 && end > plain.text) *(end = strrchr(plain.text, '/')) = '\0';
        if (strcmp(part, "..") != 0 && strcmp(part, ".") != 0) end = stpcpy(stpcpy(end, "/"), part);
    }
    if (is_in_scratch(plain.text)) return stw_path_format(out, "%s", plain.text);
    return stw_path_format(out, "%s/" STW_CHECK_FILES "%s", scratch.text, plain.text);
}

stw_status *stw_check_mode_redirect(const char **path, stw_path *storage) {
    if (!stw_is_in_check_mode()) return NULL;
    STW_TRY(map_into_scratch(*path, storage));
    *path = storage->text;
    stw_path parent;
    STW_TRY(stw_path_parent(*path, &parent));
    return stw_fs_make_directories(parent.text);
}

stw_status *stw_check_mode_find(const char **path, const char *suffix, stw_path *storage) {
    if (!stw_is_in_check_mode()) return NULL;
    stw_path file;
    bool exists = false;
    STW_TRY(map_into_scratch(*path, storage));
    STW_TRY(stw_path_format(&file, "%s%s", storage->text, suffix));
    STW_TRY(stw_fs_exists(file.text, &exists));
    if (exists) *path = storage->text;
    return NULL;
}

stw_status *stw_output_path(const char *path, stw_path *out) {
    stw_path redirected;
    STW_TRY(stw_check_mode_redirect(&path, &redirected));
    return stw_path_absolute(path, out);
}

stw_status *stw_local_output_path(const char *path, stw_path *out) {
    stw_path output, cached;
    STW_TRY(stw_path_check_given(path));
    STW_TRY(stw_output_path(path, &output));
    path = output.text;
    STW_TRY(stw_mount_resolve(&path, &cached));
    STW_TRY(stw_path_check_local(path));
    return stw_path_format(out, "%s", path);
}

/* ---- A file system that changes nothing outside the scratch directory ---- */

static bool may_change(const char *path) {
    if (is_in_scratch(path)) return true;
    stw_status_warn(stw_check_mode_refuse("change", path));
    errno = EROFS;
    return false;
}

static int confined_open(const char *path, int flags) {
    bool writes = flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC);
    return !writes || may_change(path) ? stw_system_fs.open(path, flags) : -1;
}

static int confined_rename(const char *from, const char *to) {
    return may_change(from) && may_change(to) ? stw_system_fs.rename(from, to) : -1;
}

static int confined_link(const char *from, const char *to) {
    return may_change(to) ? stw_system_fs.link(from, to) : -1;
}

static int confined_unlink(const char *path) {
    return may_change(path) ? stw_system_fs.unlink(path) : -1;
}

static int confined_mkdir(const char *path, mode_t mode) {
    return may_change(path) ? stw_system_fs.mkdir(path, mode) : -1;
}

static int confined_rmdir(const char *path) {
    return may_change(path) ? stw_system_fs.rmdir(path) : -1;
}

/* Scratch files have to outlast a kill, but not a power cut. */
static int skip_sync(int fd) {
    (void)fd;
    return 0;
}

__attribute__((constructor)) static void enter_check_mode(void) {
    const char *directory = secure_getenv(STW_CHECK_VARIABLE);
    if (!directory || !*directory) return;
    (void)snprintf(scratch.text, sizeof scratch.text, "%s", directory);
    static stw_fs confined;
    confined = stw_system_fs;
    confined.open = confined_open;
    confined.rename = confined_rename;
    confined.link = confined_link;
    confined.unlink = confined_unlink;
    confined.mkdir = confined_mkdir;
    confined.rmdir = confined_rmdir;
    confined.fsync = skip_sync;
    stw_fs_replace(&confined);
}
