/* rclone's environment. Keys go there, since any user can read a command line. */
#ifndef STW_REMOTE_ENVIRONMENT_H
#define STW_REMOTE_ENVIRONMENT_H

#include "base/memory.h"
#include "remote/url.h"

/* The process's own "NAME=VALUE" entries, with each cloud's usual variables put in rclone's terms.
 * An uncounted NULL follows them. Free `out` whether this fails or not. */
STW_MUST_USE stw_status *stw_rclone_environment(const stw_url *url, stw_names *out);

#endif
