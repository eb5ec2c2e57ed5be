/* From what a user typed to a mapped file and its reader. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "data/array.h"

/* Cuts `text` after its longest prefix that names a file, and returns what followed the colon. */
static const char *cut_selector(char *text) {
    struct stat info;
    if (stat(text, &info) == 0) return NULL;
    for (size_t i = strlen(text); i-- > 0;) {
        if (text[i] != ':') continue;
        text[i] = '\0';
        if (stat(text, &info) == 0) return text[i + 1] ? text + i + 1 : NULL;
        text[i] = ':';
    }
    return NULL;
}

static stw_status *system_error(void) {
    return stw_status_from_errno(errno, "cannot read it");
}

static stw_status *map_descriptor(int descriptor, stw_bytes *out) {
    struct stat info;
    if (fstat(descriptor, &info) != 0) return system_error();
    if (!S_ISREG(info.st_mode))
        return stw_bad_data("it is a %s; expected a file",
                            S_ISDIR(info.st_mode) ? "directory" : "pipe or a device");
    if (info.st_size == 0) return stw_bad_data("it is empty, so it has no rows");
    void *data = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED) return system_error();
    *out = (stw_bytes){data, (size_t)info.st_size};
    return NULL;
}

static stw_status *map_file(const char *path, stw_bytes *out) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not block */
    if (descriptor < 0) return system_error();
    stw_status *status = map_descriptor(descriptor, out);
    (void)close(descriptor);
    return status;
}

static stw_status *read_file(const char *path, const char *selector, stw_dtype wanted,
                             stw_array *array) {
    STW_TRY(map_file(path, &array->mapping));
    stw_bytes file = array->mapping;
    if (stw_is_tfrecord(file)) /* first, as a record's length can look like any signature */
        STW_TRY(stw_read_tfrecord(file, path, array));
    else if (stw_starts_with(file, "\x93NUMPY"))
        STW_TRY(stw_read_npy(file, array));
    else if (stw_starts_with(file, "\x1f\x8b"))
        STW_TRY(stw_read_gzipped_idx(file, array));
    else if (stw_is_idx(file))
        STW_TRY(stw_read_idx(file, array));
    else if (stw_starts_with(file, "PK\3\4") || stw_starts_with(file, "PK\5\6"))
        return stw_read_npz(file, selector, array);
    else if (stw_ends_with(path, ".npy") || stw_ends_with(path, ".npz") ||
             stw_ends_with(path, ".tfrecord") || stw_ends_with(path, ".tfrecords"))
        return stw_bad_data("it does not start as a %s file does; is it truncated, pickled or "
                            "in another format?",
                            strrchr(path, '.'));
    else
        return stw_read_csv(file, selector, wanted, array);

    if (!selector) return NULL;
    return stw_bad_data("only an .npz or CSV file has members or columns to pick, so drop %s",
                        stw_quote(selector).text);
}

stw_status *stw_array_open(const char *source, stw_dtype wanted, stw_array *array) {
    char *path = strdup(source);
    if (!path) return stw_out_of_memory();
    stw_status *status = read_file(path, cut_selector(path), wanted, array);
    free(path);
    return status;
}
