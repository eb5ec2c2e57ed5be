/* A version is a cached run directory as it was between two changes, and is what an upload sends.
 * It leaves out the event files, which grow. The caller holds the mutex of the contents. */
#ifndef STW_REMOTE_VERSION_H
#define STW_REMOTE_VERSION_H

#include "remote/contents.h"

typedef struct stw_version_file {
    char *path;         /* in the run directory */
    size_t name_length; /* of its checkpoint's name, or 0 if it belongs to none */
    stw_content *content;
} stw_version_file;

typedef struct stw_version {
    STW_ARRAY(stw_version_file) files; /* those of one checkpoint follow each other */
    stw_names listed;                  /* its state file */
    unsigned group_saves; /* the latest complete group save; later ones are still being sent */
    int users;
} stw_version;

/* No change may be under way in the directory. The caller gets the only reference to `out`. */
STW_MUST_USE stw_status *stw_version_take(stw_contents *contents, stw_version **out);

/* `version` may be NULL. */
void stw_version_release(stw_version *version);

bool stw_version_equal(const stw_version *a, const stw_version *b);

/* Whether `file` is of the checkpoint `name`. */
bool stw_version_file_is_of(const stw_version_file *file, const char *name);

/* The first file of that checkpoint, or NULL. */
const stw_version_file *stw_version_find(const stw_version *version, const char *name);

/* The name of the newest checkpoint, or "". */
const char *stw_version_newest(const stw_version *version);

/* Whether its newest checkpoint is yet to be committed. */
bool stw_version_has_new_checkpoint(const stw_version *version);

/* Whether `version` is worth uploading before `later`: its newest checkpoint is not committed,
 * `later` has a newer one, and `later` also has every file that `version` would upload. */
bool stw_version_should_precede(const stw_version *version, const stw_version *later);

/* Replaces the committed files with placeholders, except the indexes and the newest checkpoint. The
 * directory must still be as in `version`. */
STW_MUST_USE stw_status *stw_version_evict(const stw_version *version, stw_contents *contents);

#endif
