/* A place in object storage, as a user names it. */
#ifndef STW_REMOTE_URL_H
#define STW_REMOTE_URL_H

#include "base/path.h"

typedef enum stw_cloud { STW_S3, STW_GOOGLE, STW_AZURE, STW_NAMED_REMOTE } stw_cloud;

typedef struct stw_url {
    stw_path text; /* as it was given, without doubled slashes or one at the end */
    stw_cloud cloud;
    char account[256]; /* Azure's storage account if the URL has one, or the remote's name */
    stw_path path;     /* the bucket or container, and the folder in it */
} stw_url;

/* Refuses a URL with a secret in it, and does not repeat that secret. */
STW_MUST_USE stw_status *stw_url_parse(const char *text, stw_url *out);

#endif
