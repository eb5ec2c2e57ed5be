#include "base/fs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/path.h"

static int system_open(const char *path, int flags) {
    stw_fill_standard_descriptors();
    return open(path, flags | O_CLOEXEC, 0666);
}

static int is_child(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int by_bytes(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

static int system_scandir(const char *path, struct dirent ***out) {
    return scandir(path, out, is_child, by_bytes);
}

const stw_fs stw_system_fs = {
    system_open, pread, write,  fsync, close, flock,          fstat,   stat,
    rename,      link,  unlink, mkdir, rmdir, system_scandir, statvfs, getentropy,
};

static const stw_fs *_Atomic current = &stw_system_fs;

void stw_fs_replace(const stw_fs *table) {
    atomic_store(&current, table);
}

static const stw_fs *fs(void) {
    return atomic_load(&current);
}

static stw_status *check(int result, const char *verb, const char *path) {
    return result < 0 ? stw_status_from_errno(errno, "cannot %s '%s'", verb, path) : NULL;
}

/* ---- Open files ---- */

struct stw_file {
    int fd;
    bool is_direct;
    char path[];
};

stw_status *stw_file_open(const char *path, int flags, stw_file **out) {
    *out = NULL;
    size_t path_size = strlen(path) + 1;
    stw_file *file = malloc(sizeof *file + path_size);
    if (!file) return stw_out_of_memory();
    memcpy(file->path, path, path_size);
    file->is_direct = false;
    file->fd = (int)TEMP_FAILURE_RETRY(fs()->open(path, flags));
    stw_status *status = check(file->fd, flags & O_CREAT ? "create" : "open", path);
    if (status)
        free(file);
    else
        *out = file;
    return status;
}

stw_status *stw_file_create(const char *path, stw_file **out) {
    return stw_file_open(path, O_WRONLY | O_CREAT | O_EXCL, out);
}

stw_status *stw_file_close(stw_file *file, stw_status *outcome) {
    if (!file) return outcome;
    stw_status *status = check(fs()->close(file->fd), "close", file->path);
    free(file);
    return stw_status_first(outcome, status);
}

const char *stw_file_path(const stw_file *file) {
    return file->path;
}

stw_status *stw_damaged(const stw_file *file, const char *format, ...) {
    char cause[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return stw_status_format(STW_DATA_LOSS, "'%s' is damaged: %s", stw_file_path(file), cause);
}

stw_status *stw_file_stat(const stw_file *file, struct stat *out) {
    return check(fs()->fstat(file->fd, out), "examine", file->path);
}

stw_status *stw_file_read(const stw_file *file, uint64_t offset, void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(
            fs()->pread(file->fd, (char *)data + done, size - done, (off_t)(offset + done)));
        if (count < 0) return check(-1, "read", file->path);
        if (count == 0) return stw_status_format(STW_DATA_LOSS, "'%s' is truncated", file->path);
        done += (size_t)count;
    }
    return NULL;
}

void stw_file_set_direct(stw_file *file, bool is_direct) {
    if (file->is_direct == is_direct) return;
    file->is_direct = fcntl(file->fd, F_SETFL, is_direct ? O_DIRECT : 0) == 0 && is_direct;
}

stw_status *stw_file_write(stw_file *file, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count =
            TEMP_FAILURE_RETRY(fs()->write(file->fd, (const char *)data + done, size - done));
        if (count < 0 && errno == EINVAL && file->is_direct) {
            stw_file_set_direct(file, false);
            continue;
        }
        if (count < 0) return check(-1, "write", file->path);
        done += (size_t)count;
    }
    return NULL;
}

stw_status *stw_file_extend(stw_file *file, uint64_t size) {
    return check(ftruncate(file->fd, (off_t)size), "extend", file->path);
}

stw_status *stw_file_append_range(stw_file *file, const stw_file *from, uint64_t offset,
                                  uint64_t size) {
    char chunk[1 << 16];
    for (uint64_t done = 0; done < size; done += sizeof chunk) {
        size_t count = size - done < sizeof chunk ? (size_t)(size - done) : sizeof chunk;
        STW_TRY(stw_file_read(from, offset + done, chunk, count));
        STW_TRY(stw_file_write(file, chunk, count));
    }
    return NULL;
}

stw_status *stw_file_sync(stw_file *file) {
    return check((int)TEMP_FAILURE_RETRY(fs()->fsync(file->fd)), "sync", file->path);
}

/* Only a hint. If it fails, the later sync does the work and reports any error. */
void stw_file_start_writeback(stw_file *file) {
    (void)sync_file_range(file->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
}

stw_status *stw_file_try_lock(stw_file *file, bool *out_locked) {
    *out_locked = fs()->flock(file->fd, LOCK_EX | LOCK_NB) == 0;
    if (*out_locked || errno == EWOULDBLOCK) return NULL;
    if (errno == ENOLCK || errno == EINVAL) errno = ENOSYS;
    return check(-1, "lock", file->path);
}

/* ---- By path ---- */

static stw_status *read_all(const stw_file *file, size_t limit, stw_buffer *out) {
    struct stat about;
    STW_TRY(stw_file_stat(file, &about));
    size_t size = (size_t)about.st_size;
    if (size > limit)
        return stw_status_format(STW_DATA_LOSS, "'%s' has %zu bytes, and the limit is %zu",
                                 file->path, size, limit);
    STW_TRY(STW_RESERVE(out, size + 1));
    STW_TRY(stw_file_read(file, 0, out->items + out->count, size));
    out->count += size;
    out->items[out->count] = '\0';
    return NULL;
}

/* On NFS, a file that another machine replaces goes stale under its reader. */
stw_status *stw_fs_read(const char *path, size_t limit, stw_buffer *out) {
    for (int tries = 5;; tries--) {
        stw_file *file;
        stw_status *status = stw_file_open(path, O_RDONLY, &file);
        if (!status) status = stw_file_close(file, read_all(file, limit, out));
        if (tries == 1 || !stw_status_has_errno(status, ESTALE)) return status;
        stw_status_free(status);
    }
}

stw_status *stw_fs_write(const char *path, const void *data, size_t size) {
    stw_file *file;
    STW_TRY(stw_file_create(path, &file));
    return stw_file_close(file, stw_file_write(file, data, size));
}

stw_status *stw_fs_replace_file(const char *path, const void *data, size_t size) {
    stw_path directory;
    stw_path temporary; /* a fixed name, so that kills leave at most one such file */
    STW_TRY(stw_path_parent(path, &directory));
    STW_TRY(stw_path_format(&temporary, "%s/.%s.partial", directory.text, stw_path_base(path)));
    STW_TRY(stw_fs_remove(temporary.text));

    stw_status *status = stw_fs_write(temporary.text, data, size);
    if (!status) status = stw_fs_sync(temporary.text);
    if (!status) status = stw_fs_rename(temporary.text, path);
    if (!status) return stw_fs_sync(directory.text);
    return stw_status_first(status, stw_fs_remove(temporary.text));
}

stw_status *stw_fs_sync(const char *path) {
    stw_file *file;
    STW_TRY(stw_file_open(path, O_RDONLY, &file));
    stw_status *status = stw_file_sync(file);
    struct stat about;
    if (stw_status_in(status,
                      STW_CODE_BIT(STW_INVALID_ARGUMENT) | STW_CODE_BIT(STW_UNIMPLEMENTED)) &&
        fs()->fstat(file->fd, &about) == 0 && S_ISDIR(about.st_mode)) {
        stw_status_free(status);
        status = NULL;
    }
    return stw_file_close(file, status);
}

stw_status *stw_fs_stat(const char *path, struct stat *out) {
    return check(fs()->stat(path, out), "examine", path);
}

stw_status *stw_fs_exists(const char *path, bool *out_exists) {
    struct stat about;
    *out_exists = fs()->stat(path, &about) == 0;
    return *out_exists || errno == ENOENT || errno == ENOTDIR ? NULL : check(-1, "examine", path);
}

stw_status *stw_fs_rename(const char *from, const char *to) {
    if (fs()->rename(from, to) == 0) return NULL;
    return stw_status_from_errno(errno, "cannot rename '%s' to '%s'", from, to);
}

static stw_status *copy_contents(const stw_file *from, stw_file *to) {
    struct stat about;
    STW_TRY(stw_file_stat(from, &about));
    return stw_file_append_range(to, from, 0, (uint64_t)about.st_size);
}

stw_status *stw_fs_copy(const char *from, const char *to) {
    stw_file *source;
    stw_file *copy;
    STW_TRY(stw_file_open(from, O_RDONLY, &source));
    stw_status *status = stw_file_create(to, &copy);
    if (!status) status = stw_file_close(copy, copy_contents(source, copy));
    return stw_file_close(source, status);
}

#define PARTIAL_COPY "%s/.copy.partial"

stw_status *stw_fs_remove_partial_copy(const char *directory) {
    stw_path temporary;
    STW_TRY(stw_path_format(&temporary, PARTIAL_COPY, directory));
    return stw_fs_remove(temporary.text);
}

/* Through a temporary name, so that `to` is whole if it exists, as a link would be. */
static stw_status *copy_file(const char *from, const char *to) {
    stw_path directory;
    stw_path temporary;
    STW_TRY(stw_path_parent(to, &directory));
    STW_TRY(stw_path_format(&temporary, PARTIAL_COPY, directory.text));
    STW_TRY(stw_fs_remove(temporary.text));

    stw_status *status = stw_fs_copy(from, temporary.text);
    if (!status) status = stw_fs_sync(temporary.text);
    if (!status) status = stw_fs_rename(temporary.text, to);
    return status ? stw_status_first(status, stw_fs_remove(temporary.text)) : NULL;
}

stw_status *stw_fs_link(const char *from, const char *to) {
    if (fs()->link(from, to) == 0) return NULL;
    return stw_status_from_errno(errno, "cannot link '%s' as '%s'", from, to);
}

stw_status *stw_fs_duplicate(const char *from, const char *to) {
    if (fs()->link(from, to) == 0) return NULL;
    if (errno == EPERM || errno == ENOTSUP || errno == ENOSYS || errno == EMLINK)
        return copy_file(from, to);
    return stw_status_from_errno(errno, "cannot link '%s' as '%s'", from, to);
}

stw_status *stw_fs_remove(const char *path) {
    return fs()->unlink(path) == 0 || errno == ENOENT ? NULL : check(-1, "remove", path);
}

stw_status *stw_fs_remove_tree(const char *path) { /* NOLINT(misc-no-recursion) */
    if (fs()->unlink(path) == 0 || errno == ENOENT) return NULL;
    if (errno != EISDIR) return check(-1, "remove", path);

    stw_names names = {0};
    stw_status *status = stw_fs_list(path, &names);
    for (size_t i = 0; !status && i < names.count; i++) {
        stw_path child;
        status = stw_path_format(&child, "%s/%s", path, names.items[i]);
        if (!status) status = stw_fs_remove_tree(child.text);
    }
    stw_names_free(&names);
    return status ? status : check(fs()->rmdir(path), "remove", path);
}

stw_status *stw_fs_make_directory(const char *path) {
    return check(fs()->mkdir(path, 0777), "create the directory", path);
}

stw_status *stw_fs_remove_directory(const char *path) {
    return fs()->rmdir(path) == 0 || errno == ENOENT ? NULL : check(-1, "remove", path);
}

uint64_t stw_fs_free_space(const char *path) {
    struct statvfs about;
    if (fs()->statvfs(path, &about) != 0 || about.f_blocks == 0) return UINT64_MAX;
    return (uint64_t)about.f_bfree * about.f_frsize;
}

stw_status *stw_fs_unique_number(uint64_t *out) {
    if (fs()->getentropy(out, sizeof *out) == 0) return NULL;
    return stw_status_from_errno(errno, "cannot get a random number");
}

static stw_status *ensure_directory(const char *path) {
    struct stat about;
    if (fs()->stat(path, &about) == 0)
        return S_ISDIR(about.st_mode)
                   ? NULL
                   : stw_status_format(STW_FAILED_PRECONDITION, "'%s' is not a directory", path);
    stw_path parent;
    STW_TRY(stw_path_parent(path, &parent));
    STW_TRY(stw_status_ignore(stw_fs_make_directory(path), STW_CODE_BIT(STW_ALREADY_EXISTS)));
    return stw_fs_sync(parent.text);
}

stw_status *stw_fs_make_directories(const char *path) {
    STW_TRY(stw_path_check_local(path));
    for (size_t end = strspn(path, "/"); path[end]; end += strspn(path + end, "/")) {
        end += strcspn(path + end, "/");
        stw_path ancestor;
        STW_TRY(stw_path_format(&ancestor, "%.*s", (int)end, path));
        STW_TRY(ensure_directory(ancestor.text));
    }
    return NULL;
}

stw_status *stw_fs_list(const char *path, stw_names *out) {
    struct dirent **entries = NULL;
    int count = fs()->scandir(path, &entries);
    stw_status *status = check(count, "list", path);
    for (int i = 0; i < count; i++) {
        if (!status) status = stw_names_add(out, entries[i]->d_name);
        free(entries[i]);
    }
    if (count >= 0) free(entries);
    return status;
}

static stw_status *list_folder(const char *path, size_t root_length, stw_names *out);

/* NOLINTNEXTLINE(misc-no-recursion) */
static stw_status *list_child(const char *path, const char *name, size_t root_length,
                              stw_names *out) {
    stw_path child;
    struct stat about;
    STW_TRY(stw_path_format(&child, "%s/%s", path, name));
    STW_TRY(stw_fs_stat(child.text, &about));
    return S_ISDIR(about.st_mode) ? list_folder(child.text, root_length, out)
                                  : stw_names_add(out, child.text + root_length + 1);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static stw_status *list_folder(const char *path, size_t root_length, stw_names *out) {
    stw_names names = {0};
    stw_status *status = stw_fs_list(path, &names);
    for (size_t i = 0; !status && i < names.count; i++)
        if (names.items[i][0] != '.')
            status = stw_status_ignore(list_child(path, names.items[i], root_length, out),
                                       STW_CODE_BIT(STW_NOT_FOUND));
    stw_names_free(&names);
    return status;
}

stw_status *stw_fs_list_tree(const char *path, stw_names *out) {
    return list_folder(path, strlen(path), out);
}
