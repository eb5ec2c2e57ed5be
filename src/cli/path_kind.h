/* Finds out what a path on the command line names, and makes local copies of URLs. */
#ifndef STW_CLI_PATH_KIND_H
#define STW_CLI_PATH_KIND_H

#include <steward/status.h>

typedef enum stw_path_kind {
    STW_PATH_CHECKPOINT,  /* a prefix, or its index or a data file */
    STW_PATH_SAVED_MODEL, /* its directory or its saved_model.pb */
    STW_PATH_SAFETENSORS, /* a file, an index or their folder */
    STW_PATH_GRAPH,       /* any other file */
    STW_PATH_EVENTS,
    STW_PATH_RUN, /* any other directory */
} stw_path_kind;

typedef struct stw_located {
    stw_path_kind kind;
    const char *path;   /* a checkpoint's prefix, or a SavedModel's directory */
    const char *bundle; /* for stw_bundle_open(); NULL unless it is one of the first three */
} stw_located;

typedef enum stw_url_use {
    STW_USE_CHECKPOINTS,
    STW_USE_WITH_EVENTS,
    STW_USE_TO_VERIFY
} stw_url_use;

/* If `*path` is a URL, points it at a local copy, which lasts until stw_cli_close_urls(). The
 * command's output shows the URL for it. */
STW_MUST_USE stw_status *stw_cli_open_url(const char **path, stw_url_use use);
void stw_cli_close_urls(void);

STW_MUST_USE stw_status *stw_cli_locate(const char *path, stw_located *out);

bool stw_cli_exists(const char *path);

#endif
