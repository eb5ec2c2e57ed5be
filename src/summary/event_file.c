#include "summary/event_file.h"

#include <ctype.h>
#include <errno.h>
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

/* The seconds in a name, by how they sort as text: 99 comes after 1700000000. */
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

static stw_status *write_version(stw_file *file) {
    Stw__Event event = STW__EVENT__INIT;
    event.file_version = "brain.Event:2";
    stw_buffer record = {0};
    stw_status *status = stw_encode_event(&event, 0, &record);
    if (!status) status = stw_file_write(file, record.items, record.count);
    stw_buffer_free(&record);
    return status;
}

stw_status *stw_event_file_create(const char *directory, const char *suffix, stw_file **out) {
    *out = NULL;
    stw_path path;
    STW_TRY(create_last(directory, suffix, &path, out));
    stw_status *status = write_version(*out);
    if (!status) return NULL;
    status = stw_file_close(*out, status);
    *out = NULL;
    return stw_status_first(status, stw_fs_remove(path.text));
}
