/* A cached run directory as it was between two changes: what an upload sends. It leaves out the
 * events, which grow. The caller holds the mutex of the contents. */
#ifndef STW_REMOTE_VERSION_H
#define STW_REMOTE_VERSION_H

#include "remote/contents.h"

typedef struct stw_version_file {
    char *path;         /* in the run directory */
    size_t name_length; /* of its checkpoint, or 0 if it is of none */
    stw_content *content;
} stw_version_file;

typedef struct stw_version {
    STW_ARRAY(stw_version_file) files; /* those of one checkpoint follow each other */
    stw_names listed;                  /* its state file */
    unsigned group_saves;              /* the later ones are still being sent */
    int users;
} stw_version;

/* No change may be under way in the directory. The caller is the one user of `out`. */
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
bool stw_version_has_news(const stw_version *version);

/* Whether it has news that `later` keeps beside a newer checkpoint, and nothing else to upload. */
bool stw_version_leads_to(const stw_version *version, const stw_version *later);

/* Puts placeholders in place of the files that are committed, but for the indexes and the newest
 * checkpoint. The directory must still be as in `version`. */
STW_MUST_USE stw_status *stw_version_evict(const stw_version *version, stw_contents *contents);

#endif
