#include "support/held_disk.h"

#include <errno.h>
#include <string.h>

#include "base/fs.h"
#include "support/test.h"

atomic_bool disk_is_held;
atomic_bool disk_is_full;
atomic_int saves_held;
atomic_int saves_failed;

static int slow_mkdir(const char *path, mode_t mode) {
    if (!strstr(path, "staging")) return stw_system_fs.mkdir(path, mode);
    saves_held += disk_is_held;
    assert_eventually(!disk_is_held);
    if (!disk_is_full) return stw_system_fs.mkdir(path, mode);
    saves_failed++;
    errno = ENOSPC;
    return -1;
}

/* Every save begins by making its staging directory. */
void control_the_disk(void) {
    static stw_fs table;
    table = stw_system_fs;
    table.mkdir = slow_mkdir;
    disk_is_held = disk_is_full = false;
    saves_held = saves_failed = 0;
    stw_fs_replace(&table);
}

void wait_for_first_save(void) {
    assert_eventually(file_exists("run/checkpoint") && !is_staging("run"));
}
