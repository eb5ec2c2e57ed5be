/* All of Steward's file access. Every error names the path. */
#ifndef STW_BASE_FS_H
#define STW_BASE_FS_H

#include <dirent.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/types.h>

#include "base/memory.h"

/* The system calls underneath, each as in POSIX. A directory is synced by open() and fsync(). */
typedef struct stw_fs {
    int (*open)(const char *path, int flags);
    ssize_t (*pread)(int fd, void *data, size_t size, off_t offset);
    ssize_t (*write)(int fd, const void *data, size_t size);
    int (*fsync)(int fd);
    int (*close)(int fd);
    int (*flock)(int fd, int operation);
    int (*fstat)(int fd, struct stat *out);
    int (*stat)(const char *path, struct stat *out);
    int (*rename)(const char *from, const char *to);
    int (*link)(const char *from, const char *to);
    int (*unlink)(const char *path);
    int (*mkdir)(const char *path, mode_t mode);
    int (*rmdir)(const char *path);
    int (*scandir)(const char *path, struct dirent ***out);
    int (*statvfs)(const char *path, struct statvfs *out);
    int (*getentropy)(void *out, size_t size); /* for unique file names */
} stw_fs;

extern const stw_fs stw_system_fs;

/* Replaces the process's file system, for tests. `table` must outlive every use. */
void stw_fs_replace(const stw_fs *table);

/* ---- Open files ---- */

typedef struct stw_file stw_file;

/* `flags` are those of open(). */
STW_SHARED STW_MUST_USE stw_status *stw_file_open(const char *path, int flags, stw_file **out);

/* Opens a new file for writing; STW_ALREADY_EXISTS if there is one. */
STW_SHARED STW_MUST_USE stw_status *stw_file_create(const char *path, stw_file **out);

/* Takes `file`, which may be NULL, and `outcome`. Returns `outcome` if that is an error, and
 * otherwise any error from closing. */
STW_SHARED STW_MUST_USE stw_status *stw_file_close(stw_file *file, stw_status *outcome);

STW_SHARED const char *stw_file_path(const stw_file *file);
STW_SHARED STW_MUST_USE stw_status *stw_file_stat(const stw_file *file, struct stat *out);

/* STW_DATA_LOSS "'<path>' is damaged: <cause>". */
STW_MUST_USE stw_status *stw_damaged(const stw_file *file, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));

/* Reads all `size` bytes; STW_DATA_LOSS if the file ends first. Thread-safe. */
STW_SHARED STW_MUST_USE stw_status *stw_file_read(const stw_file *file, uint64_t offset, void *data,
                                                  size_t size);
STW_SHARED STW_MUST_USE stw_status *stw_file_write(stw_file *file, const void *data, size_t size);
STW_SHARED STW_MUST_USE stw_status *stw_file_sync(stw_file *file);

/* Extends the file to `size` bytes, without allocating disk space. */
STW_MUST_USE stw_status *stw_file_extend(stw_file *file, uint64_t size);

/* Appends `size` bytes of `from`, which start at `offset`. */
STW_MUST_USE stw_status *stw_file_append_range(stw_file *file, const stw_file *from,
                                               uint64_t offset, uint64_t size);

/* Turns direct I/O (O_DIRECT) on or off for later writes. Bypassing the page cache takes far less
 * CPU and memory, but needs aligned memory, sizes and offsets. If the file system refuses it,
 * writes fall back to the page cache. */
enum { STW_DIRECT_ALIGNMENT = 4096 };
void stw_file_set_direct(stw_file *file, bool is_direct);

/* Starts writing dirty pages to the disk, so that a later sync has little left to do. */
void stw_file_start_writeback(stw_file *file);

/* Takes an exclusive lock that lasts until the file is closed, unless someone else has it.
 * STW_UNIMPLEMENTED on a file system that has no locks. */
STW_MUST_USE stw_status *stw_file_try_lock(stw_file *file, bool *out_locked);

/* ---- By path ---- */

/* Appends the whole file to `out`, with an uncounted NUL after it. A file of more than `limit`
 * bytes is STW_DATA_LOSS. */
STW_SHARED STW_MUST_USE stw_status *stw_fs_read(const char *path, size_t limit, stw_buffer *out);

/* Writes a new file, and does not sync it. */
STW_SHARED STW_MUST_USE stw_status *stw_fs_write(const char *path, const void *data, size_t size);

/* Replaces the file atomically: writes and syncs a temporary file, and renames it to `path`. */
STW_SHARED STW_MUST_USE stw_status *stw_fs_replace_file(const char *path, const void *data,
                                                        size_t size);

/* Syncs a file, or a directory's entries. It is no error if the file system cannot sync a
 * directory: such a file system (CIFS, for one) keeps the entries on its server. */
STW_SHARED STW_MUST_USE stw_status *stw_fs_sync(const char *path);

STW_SHARED STW_MUST_USE stw_status *stw_fs_stat(const char *path, struct stat *out);

/* Fails if it cannot tell whether `path` exists. */
STW_SHARED STW_MUST_USE stw_status *stw_fs_exists(const char *path, bool *out_exists);

STW_SHARED STW_MUST_USE stw_status *stw_fs_rename(const char *from, const char *to);

/* Copies to a new file, and does not sync it. */
STW_SHARED STW_MUST_USE stw_status *stw_fs_copy(const char *from, const char *to);

STW_MUST_USE stw_status *stw_fs_link(const char *from, const char *to);

/* Gives a file a second name: a hard link, or a synced copy on a file system that has none. */
STW_MUST_USE stw_status *stw_fs_duplicate(const char *from, const char *to);

/* Removes the temporary file that a kill during stw_fs_duplicate() has left in `directory`. */
STW_MUST_USE stw_status *stw_fs_remove_partial_copy(const char *directory);

/* Removes a file, if it is there. */
STW_SHARED STW_MUST_USE stw_status *stw_fs_remove(const char *path);

/* Removes a file or a directory with all that it holds, if it is there. Follows no links. */
STW_SHARED STW_MUST_USE stw_status *stw_fs_remove_tree(const char *path);

/* Makes one directory, and does not sync its parent. */
STW_SHARED STW_MUST_USE stw_status *stw_fs_make_directory(const char *path);

/* Removes an empty directory, if it is there. */
STW_MUST_USE stw_status *stw_fs_remove_directory(const char *path);

/* The free bytes of the file system, or UINT64_MAX if it does not say. */
uint64_t stw_fs_free_space(const char *path);

STW_SHARED STW_MUST_USE stw_status *stw_fs_unique_number(uint64_t *out);

/* Makes a directory and its missing parents, durably. */
STW_SHARED STW_MUST_USE stw_status *stw_fs_make_directories(const char *path);

/* Appends the directory's entries to `out`, sorted by their bytes. */
STW_SHARED STW_MUST_USE stw_status *stw_fs_list(const char *path, stw_names *out);

/* Appends the files at any depth, as paths relative to `path`. Skips hidden names, and whatever is
 * deleted during the walk. */
STW_MUST_USE stw_status *stw_fs_list_tree(const char *path, stw_names *out);

#endif
