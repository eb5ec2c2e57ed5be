#include "data/contents.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "data/room.h"
#include "data/text.h"

/* A process has only so many mappings, and a smaller file is not worth one. */
enum { LEAST_MAPPED_SIZE = 64 << 10 };

static stw_status *system_error(void) {
    return stw_status_from_errno(errno, "cannot read it");
}

static stw_status *map_descriptor(int descriptor, stw_contents *out) {
    struct stat info;
    if (fstat(descriptor, &info) != 0) return system_error();
    if (S_ISDIR(info.st_mode))
        return stw_bad_data("it is a directory; name its files with a pattern in quotes, such as "
                            "'DIRECTORY/*.csv' or, for images, export a tf.data dataset with the "
                            "model");
    if (!S_ISREG(info.st_mode)) return stw_bad_data("it is a pipe or a device; expected a file");
    if (info.st_size == 0) return NULL;
    void *data = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED) return system_error();
    *out = (stw_contents){{data, (size_t)info.st_size}, .mapped = true};
    return NULL;
}

stw_status *stw_contents_load(const char *path, bool may_map, stw_contents *out) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not block */
    if (descriptor < 0) return system_error();
    stw_status *status = map_descriptor(descriptor, out);
    (void)close(descriptor);
    if (status || (may_map && out->bytes.size >= LEAST_MAPPED_SIZE)) return status;

    stw_buffer copy = {0};
    STW_TRY(stw_data_check_room(out->bytes.size));
    STW_TRY(stw_buffer_append(&copy, out->bytes.data, out->bytes.size));
    stw_contents_replace(out, &copy);
    return NULL;
}

void stw_contents_replace(stw_contents *contents, stw_buffer *buffer) {
    stw_contents_free(contents);
    contents->bytes = stw_buffer_bytes(buffer);
    *buffer = (stw_buffer){0};
}

void stw_contents_free(stw_contents *contents) {
    if (contents->mapped)
        (void)munmap((void *)contents->bytes.data, contents->bytes.size);
    else
        free((void *)contents->bytes.data);
    *contents = (stw_contents){0};
}
