/* Which checkpoints a run in object storage has, and in which folders. To write a manifest is to
 * commit. The one that counts is the last by name whose launch still has its claim. */
#ifndef STW_REMOTE_MANIFEST_H
#define STW_REMOTE_MANIFEST_H

#include "remote/layout.h"

/* It starts as {0}. */
typedef struct stw_manifest {
    stw_launch run;   /* its first launch, which tells it from another run in its place; or empty */
    stw_names listed; /* as in the state file */
    struct json_t *folders; /* for each checkpoint's name; each ends in a slash, or is "" */
    /* The checkpoints that were at the top when Steward first came, as those of a local run that
     * was copied to the store are. Only those may be deleted there. */
    stw_names adopted;
} stw_manifest;

/* NULL if it has no such checkpoint. */
const char *stw_manifest_folder(const stw_manifest *self, const char *name);
STW_MUST_USE stw_status *stw_manifest_set_folder(stw_manifest *self, const char *name,
                                                 const char *folder);

/* Whether the object is a file of one of its checkpoints. */
bool stw_manifest_has_object(const stw_manifest *self, const char *object);

void stw_manifest_free(stw_manifest *self);

/* The one that counts among the sorted `objects`, or NULL. */
const stw_object *stw_manifest_choose(const stw_objects *objects);

/* Reads `chosen`. If that is NULL or damaged, it goes by the checkpoints among `objects`. Gives
 * STW_NOT_FOUND if `chosen` has been deleted since. Free `out` whether this fails or not. */
STW_MUST_USE stw_status *stw_manifest_read(stw_store *store, const stw_object *chosen,
                                           const stw_objects *objects, stw_manifest *out);

/* Refuses a checkpoint at the top that the manifest knows nothing of. Someone has copied two states
 * of a run over each other, and either may be the one that they mean. With `may_repeat`, one that
 * is also in a folder is no such sign. */
STW_MUST_USE stw_status *stw_manifest_check_alone(const stw_manifest *self,
                                                  const stw_objects *objects, bool may_repeat);

STW_MUST_USE stw_status *stw_manifest_write(stw_store *store, const stw_manifest *self,
                                            stw_launch launch, unsigned number);

/* Writes the state file that leads TensorFlow to the checkpoints, if any is listed. */
STW_MUST_USE stw_status *stw_manifest_write_state_file(stw_store *store, const stw_manifest *self);

#endif
