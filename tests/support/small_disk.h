/* A real tmpfs that a test can fill. A program that uses it is root in a user and mount namespace
 * of its own from the start, so it needs no rights, and nobody else sees the mount. */
#ifndef STW_TEST_SMALL_DISK_H
#define STW_TEST_SMALL_DISK_H

#include <stddef.h>

/* In place of CASE(), since the test's directory can be removed only after the disk is unmounted.
 */
#define SMALL_DISK_CASE(name)                                                                      \
    cmocka_unit_test_setup_teardown(name, test_set_up, small_disk_tear_down)

/* Mounts an empty disk at `path`, which it makes if need be, and unmounts any earlier one. Fails
 * the test on a machine that allows no namespaces. */
void small_disk_mount(const char *path, size_t bytes);

/* Takes all the room that is left with the file "ballast" at the top of the disk. */
void small_disk_fill(void);

/* Removes the ballast, if it is there. */
void small_disk_free(void);

/* Makes the disk read-only. No file on it may be open for writing. */
void small_disk_protect(void);

int small_disk_tear_down(void **state);

#endif
