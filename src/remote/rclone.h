/* The store that is implemented by running rclone as a child process for each call. */
#ifndef STW_REMOTE_RCLONE_H
#define STW_REMOTE_RCLONE_H

#include "remote/store.h"

STW_MUST_USE stw_status *stw_rclone_open(const stw_url *url, stw_store **out);

/* Refuses a path such as "NAME:bucket/run" if no such folder exists and rclone has a remote NAME,
 * or NAME is a backend such as ":s3". That is how rclone spells a remote, and a run would otherwise
 * stay on this disk unnoticed. */
STW_MUST_USE stw_status *stw_rclone_refuse_native_path(const char *path);

#endif
