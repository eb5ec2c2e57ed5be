/* The names of a run's objects. Each launch writes under names of its own, which start with its
 * number and a random part, so that later launches sort after earlier ones.
 *
 *   checkpoints/LAUNCH.launch               the launch's claim to own the run
 *   checkpoints/LAUNCH.closed               the launch has ended, and was not killed
 *   checkpoints/LAUNCH-N-CRC.json           its Nth manifest, and the checksum of that
 *   checkpoints/LAUNCH-N/NAME.index, ...    one checkpoint
 *   checkpoints/LAUNCH-N-ranks/...          the same, from a group's Nth save
 *   EVENT_FILE.LAUNCH.OFFSET                a segment of an event file
 *   checkpoint                              the state file, for TensorFlow alone
 *
 * Any other file of the run directory has its own name. */
#ifndef STW_REMOTE_LAYOUT_H
#define STW_REMOTE_LAYOUT_H

#include "remote/store.h"

#define STW_UPLOADS "checkpoints"

/* printf formats. Each takes a launch, and then the fields that the table above shows. */
#define STW_CLAIM_NAME STW_UPLOADS "/%s.launch"
#define STW_CLOSED_NAME STW_UPLOADS "/%s.closed"
#define STW_MANIFEST_NAME STW_UPLOADS "/%s-%08u-%08x.json"
#define STW_FOLDER_NAME STW_UPLOADS "/%s-%08u/"
#define STW_GROUP_FOLDER_NAME STW_UPLOADS "/%s-%08u-ranks/"
#define STW_SEGMENT_SUFFIX ".%s.%012ju"

typedef struct stw_launch {
    char text[sizeof "00000001-0123abcd"];
} stw_launch;

typedef enum stw_object_kind {
    STW_OTHER_OBJECT,
    STW_CLAIM,
    STW_CLOSED,
    STW_MANIFEST,
    STW_IN_FOLDER,
    STW_IN_GROUP_FOLDER,
} stw_object_kind;

/* What an object's name says. */
typedef struct stw_object_name {
    stw_object_kind kind;
    stw_launch launch;
    unsigned number;
    uint32_t checksum;
} stw_object_name;

stw_object_name stw_object_name_parse(const char *name);

/* The length of the name without a segment's offset. */
size_t stw_event_file_length(const char *name);

/* Whether a name from a listing is a path that stays inside a directory, and is not hidden. */
bool stw_is_plain_path(const char *name);

/* Gives a new launch name that sorts after every launch that has written any of `objects`. */
STW_MUST_USE stw_status *stw_launch_after(const stw_objects *objects, stw_launch *out);

/* The latest launch that has a claim among the sorted `objects`; empty if there is none. */
stw_launch stw_latest_claim(const stw_objects *objects);

/* Returns STW_FAILED_PRECONDITION unless `launch` has the latest claim. */
STW_MUST_USE stw_status *stw_launch_check(stw_launch launch, const stw_objects *objects,
                                          const char *url);

/* Whether `objects` has the launch's object of that `format`: STW_CLAIM_NAME or STW_CLOSED_NAME. */
bool stw_launch_has(stw_launch launch, const char *format, const stw_objects *objects);

#endif
