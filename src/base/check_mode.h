/* The library's side of `steward check`, which names a scratch directory in the environment of the
 * program that it runs. The library then writes only there, and reports to the command. Outside a
 * check, nothing is redirected or reported. Thread-safe. */
#ifndef STW_BASE_CHECK_MODE_H
#define STW_BASE_CHECK_MODE_H

#include "base/path.h"

#define STW_CHECK_VARIABLE "STEWARD_CHECK_DIR"

/* In the scratch directory: the command's socket, and the tree that stands in for "/". */
#define STW_CHECK_SOCKET "socket"
#define STW_CHECK_FILES "files"

/* Raise this with any change to the protocol, since the program's library and the command may be of
 * different releases. */
enum { STW_CHECK_VERSION = 1 };

typedef enum stw_check_event {
    STW_CHECK_STARTED,  /* at step `number`, with no checkpoint; it saves in the directory `text` */
    STW_CHECK_RESTORED, /* the same, from a checkpoint */
    STW_CHECK_STEP,
    STW_CHECK_VALUE, /* called `text`; `number` has the bits of the double */
    STW_CHECK_SAVED, /* step `number`, in the directory `text` */
    STW_CHECK_ENDED,
    STW_CHECK_FAILED,  /* with the message `text` */
    STW_CHECK_REFUSED, /* `text` says what the program was about to do */
} stw_check_event;

/* One packet, on a connection of its own. The command answers with a byte, or with SIGKILL. */
typedef struct stw_check_report {
    int32_t version;
    int32_t event;
    uint64_t run; /* tells the runs of one process apart */
    int64_t number;
    char text[PATH_MAX];
} stw_check_report;

bool stw_is_in_check_mode(void);

/* For a path that is about to be written: points `path` at the matching path in the scratch
 * directory, held in `storage`, and creates its parent. A write to any other path is refused. */
STW_SHARED STW_MUST_USE stw_status *stw_check_mode_redirect(const char **path, stw_path *storage);

/* Redirects a path that is only read, if the scratch directory has that path with `suffix`
 * added. */
STW_MUST_USE stw_status *stw_check_mode_find(const char **path, const char *suffix,
                                             stw_path *storage);

/* stw_path_absolute() after a redirect. */
STW_MUST_USE stw_status *stw_output_path(const char *path, stw_path *out);

/* Like stw_output_path(), but maps a URL inside a run that this process writes to its path in the
 * cache. Refuses any other URL. */
STW_MUST_USE stw_status *stw_local_output_path(const char *path, stw_path *out);

/* These three wait for the command's answer, and fail if the command is gone. */
STW_MUST_USE stw_status *stw_check_mode_report(const void *run, stw_check_event event,
                                               int64_t number, const char *text);
STW_MUST_USE stw_status *stw_check_mode_report_value(const void *run, const char *name,
                                                     double value);

/* Reports an action that cannot be confined to the scratch directory. `action` completes the
 * sentence "the program would ...". */
STW_SHARED STW_MUST_USE stw_status *stw_check_mode_refuse(const char *action, const char *object);

#endif
