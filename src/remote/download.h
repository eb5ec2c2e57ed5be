/* A run that was downloaded from object storage by a plain recursive copy. Its checkpoints are in
 * the folders of remote/layout.h. Readers take it as it is, and its first writer makes it an
 * ordinary run directory. */
#ifndef STW_REMOTE_DOWNLOAD_H
#define STW_REMOTE_DOWNLOAD_H

#include "remote/manifest.h"

/* It starts as {0}. */
typedef struct stw_download {
    bool exists; /* false for an ordinary directory */
    stw_objects files;
    stw_manifest manifest;
} stw_download;

/* Free `out` whether this fails or not. */
STW_MUST_USE stw_status *stw_download_read(const char *directory, stw_download *out);
void stw_download_free(stw_download *self);

/* Gives the prefix of a checkpoint within the directory. Leaves `out` as it is unless that is a
 * download with this checkpoint. */
STW_MUST_USE stw_status *stw_download_find(const char *directory, const char *name, stw_path *out);

/* Turns a download into an ordinary run directory, and does nothing to one that is ordinary
 * already. After a kill it can be repeated, and readers meanwhile see the same checkpoints. */
STW_MUST_USE stw_status *stw_download_unpack(const char *directory);

#endif
