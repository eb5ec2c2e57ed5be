/* A manifest says which checkpoints a run in object storage has, and in which folders. Writing a
 * manifest commits an upload. The current manifest is the last by name whose launch still has its
 * claim. */
#ifndef STW_REMOTE_MANIFEST_H
#define STW_REMOTE_MANIFEST_H

#include "remote/layout.h"

/* It starts as {0}. */
typedef struct stw_manifest {
    stw_launch run; /* the run's first launch, to tell it from another run at that URL; or empty */
    stw_names listed;       /* as in the state file */
    struct json_t *folders; /* maps a checkpoint's name to its folder, which ends in '/' or is "" */
    /* The checkpoints that were at the top level when Steward first opened the URL, as when a local
     * run was copied to the store. No other checkpoint at the top level may be deleted. */
    stw_names adopted;
} stw_manifest;

/* Returns the folder of the checkpoint `name`, or NULL if the manifest does not have it. */
const char *stw_manifest_folder(const stw_manifest *self, const char *name);
STW_MUST_USE stw_status *stw_manifest_set_folder(stw_manifest *self, const char *name,
                                                 const char *folder);

/* Whether the object is a file of one of its checkpoints. */
bool stw_manifest_has_object(const stw_manifest *self, const char *object);

void stw_manifest_free(stw_manifest *self);

/* Returns the current manifest among the sorted `objects`, or NULL. */
const stw_object *stw_manifest_choose(const stw_objects *objects);

/* Reads `chosen`. If that is NULL or damaged, the manifest is inferred from the checkpoints among
 * `objects`. Returns STW_NOT_FOUND if `chosen` has been deleted since it was listed. Free `out`
 * whether this fails or not. */
STW_MUST_USE stw_status *stw_manifest_read(stw_store *store, const stw_object *chosen,
                                           const stw_objects *objects, stw_manifest *out);

/* Refuses a checkpoint at the top level that the manifest has not adopted. It means that someone
 * has copied two states of a run over each other, and either may be the one that they want. With
 * `may_repeat`, a checkpoint that is also in a folder is allowed. */
STW_MUST_USE stw_status *stw_manifest_check_no_strays(const stw_manifest *self,
                                                      const stw_objects *objects, bool may_repeat);

STW_MUST_USE stw_status *stw_manifest_write(stw_store *store, const stw_manifest *self,
                                            stw_launch launch, unsigned number);

/* Writes the state file that leads TensorFlow to the checkpoints, if any is listed. */
STW_MUST_USE stw_status *stw_manifest_write_state_file(stw_store *store, const stw_manifest *self);

#endif
