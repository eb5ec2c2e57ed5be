#include "support/small_disk.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/path.h"
#include "support/test.h"

static int namespace_error;
static stw_path mount_point, ballast;

static bool write_setting(const char *path, const char *value) {
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0) return false;
    bool is_written = write(fd, value, strlen(value)) > 0;
    return close(fd) == 0 && is_written;
}

static bool map_to_root(const char *path, unsigned id) {
    char line[32];
    (void)snprintf(line, sizeof line, "0 %u 1", id);
    return write_setting(path, line);
}

/* Only a process with one thread may do this. ThreadSanitizer starts its own along with the
 * program's first and never ends it, so this runs before main(). */
__attribute__((constructor)) static void enter_namespaces(void) {
    unsigned user = geteuid(), group = getegid();
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0 ||
        !write_setting("/proc/self/setgroups", "deny") ||
        !map_to_root("/proc/self/uid_map", user) || !map_to_root("/proc/self/gid_map", group))
        namespace_error = errno;
}

static void unmount(void) {
    if (mount_point.text[0]) (void)umount2(mount_point.text, MNT_DETACH);
    mount_point.text[0] = '\0';
}

void small_disk_mount(const char *path, size_t bytes) {
    if (namespace_error)
        fail_msg("this test needs a user and a mount namespace, as from `unshare -rm`, and this "
                 "machine refuses them: %s",
                 strerror(namespace_error));
    unmount();
    assert_ok(stw_fs_make_directories(path));
    assert_ok(stw_path_absolute(path, &mount_point));
    assert_ok(stw_path_format(&ballast, "%s/ballast", mount_point.text));
    if (mount("tmpfs", path, "tmpfs", 0, text("size=%zu", bytes)) != 0)
        fail_msg("cannot mount a tmpfs at '%s': %s", path, strerror(errno));
}

void small_disk_fill(void) {
    static const char zeros[1 << 16];
    int fd = open(ballast.text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    assert_true(fd >= 0);
    while (write(fd, zeros, sizeof zeros) > 0) {}
    assert_int_equal(errno, ENOSPC);
    assert_int_equal(close(fd), 0);
}

void small_disk_free(void) {
    assert_true(unlink(ballast.text) == 0 || errno == ENOENT);
}

void small_disk_protect(void) {
    assert_int_equal(mount(NULL, mount_point.text, NULL, MS_REMOUNT | MS_RDONLY, NULL), 0);
}

int small_disk_tear_down(void **state) {
    unmount();
    return test_tear_down(state);
}
