#include "summary/event_file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/utsname.h>

#include <steward/event_reader.h>

#include "base/clock.h"
#include "base/path.h"
#include "summary/encode.h"

#define PREFIX "events.out.tfevents."
#define DIGITS 10

bool stw_is_event_file(const char *path) {
    const char *name = stw_path_base(path);
    return strstr(name, "tfevents") && fnmatch("*.profile-empty", name, 0) != 0;
}

/* Returns the timestamp in a file's name, padded with zeros on the right, so that it compares as
 * the names sort: 99 comes after 1700000000. */
static int64_t seconds_in(const char *name) {
    if (strncmp(name, PREFIX, strlen(PREFIX)) != 0) return 0;
    const char *next = name + strlen(PREFIX);
    int64_t seconds = 0;
    for (int i = 0; i < DIGITS; i++)
        seconds = seconds * 10 + (isdigit((unsigned char)*next) ? *next++ - '0' : 0);
    return seconds;
}

static stw_status *next_seconds(const char *directory, int64_t *out) {
    stw_names names = {0};
    stw_status *status = stw_fs_list(directory, &names);
    *out = (int64_t)stw_wall_time();
    for (size_t i = 0; i < names.count; i++) *out = MAX(*out, seconds_in(names.items[i]) + 1);
    stw_names_free(&names);
    return status;
}

static stw_status *create_last(const char *directory, const char *suffix, stw_path *path,
                               stw_file **out) {
    struct utsname host;
    if (uname(&host) != 0) return stw_status_from_errno(errno, "cannot find this host's name");
    int64_t seconds;
    STW_TRY(next_seconds(directory, &seconds));
    for (;; seconds++) { /* another writer may take a name first */
        STW_TRY(stw_path_format(path, "%s/" PREFIX "%0*" PRId64 ".%s%s", directory, DIGITS, seconds,
                                host.nodename, suffix));
        STW_TRY(
            stw_status_ignore(stw_file_create(path->text, out), STW_CODE_BIT(STW_ALREADY_EXISTS)));
        if (*out) return NULL;
    }
}

static stw_status *write_version(stw_file *file, uint64_t *out_size) {
    Stw__Event event = STW__EVENT__INIT;
    event.file_version = "brain.Event:2";
    stw_buffer record = {0};
    stw_status *status = stw_encode_event(&event, 0, &record);
    if (!status) status = stw_file_write(file, record.items, record.count);
    *out_size = record.count;
    stw_buffer_free(&record);
    return status;
}

stw_status *stw_event_file_discard(stw_file *file, stw_status *outcome) {
    stw_path path;
    stw_status *status = stw_path_format(&path, "%s", stw_file_path(file));
    outcome = stw_file_close(file, outcome);
    return stw_status_first(outcome, status ? status : stw_fs_remove(path.text));
}

stw_status *stw_event_file_create(const char *directory, const char *suffix, stw_file **out,
                                  uint64_t *out_size) {
    *out = NULL;
    stw_path path;
    STW_TRY(create_last(directory, suffix, &path, out));
    stw_status *status = write_version(*out, out_size);
    if (!status) return NULL;
    status = stw_event_file_discard(*out, status);
    *out = NULL;
    return status;
}

static stw_status *copy_start(const char *path, uint64_t size, stw_file *copy) {
    stw_file *source;
    STW_TRY(stw_file_open(path, O_RDONLY, &source));
    return stw_file_close(source, stw_file_append_range(copy, source, 0, size));
}

stw_status *stw_event_file_rewrite(const char *path, uint64_t kept, const stw_buffer *tail) {
    stw_path directory;
    stw_path temporary; /* readers would take any name with "tfevents" for an event file */
    STW_TRY(stw_path_parent(path, &directory));
    STW_TRY(stw_path_format(&temporary, "%s/.events.%" PRId64 ".partial", directory.text,
                            seconds_in(stw_path_base(path))));
    STW_TRY(stw_fs_remove(temporary.text));
    stw_file *copy;
    STW_TRY(stw_file_create(temporary.text, &copy));
    stw_status *status = copy_start(path, kept, copy);
    if (!status) status = stw_file_write(copy, tail->items, tail->count);
    if (!status) status = stw_file_sync(copy);
    if (!status) status = stw_fs_rename(temporary.text, path);
    if (status) return stw_event_file_discard(copy, status);
    return stw_file_close(copy, stw_fs_sync(directory.text));
}
