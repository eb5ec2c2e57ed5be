/* Where each file of a version goes in the store. A checkpoint that is there already stays in its
 * folder. One that is new or has changed gets a new folder, so that no object of a checkpoint is
 * ever overwritten. */
#ifndef STW_REMOTE_PLAN_H
#define STW_REMOTE_PLAN_H

#include "remote/manifest.h"
#include "remote/version.h"

typedef struct stw_target {
    const stw_version_file *file;
    char *object;
} stw_target;

/* It starts as {0}. */
typedef struct stw_upload_plan {
    STW_ARRAY(stw_target) targets;
    stw_manifest manifest; /* `run` and `adopted` are not set */
} stw_upload_plan;

/* `folders_made` counts the folders that `launch` has made. The caller holds the mutex of the
 * contents. Free `out` whether this fails or not. */
STW_MUST_USE stw_status *stw_upload_plan_make(const stw_version *version, stw_launch launch,
                                              unsigned *folders_made, stw_upload_plan *out);

void stw_upload_plan_free(stw_upload_plan *plan);

static inline bool stw_target_is_stored(const stw_target *target) {
    return stw_names_contain(&target->file->content->objects, target->object);
}

#endif
