/* Turns rclone's log into an error of one line. */
#ifndef STW_REMOTE_FAILURE_H
#define STW_REMOTE_FAILURE_H

#include "remote/process.h"
#include "remote/url.h"

#define STW_BUCKET_REMEDY "check its name, or create it"
#define STW_NETWORK_REMEDY "check the network and the endpoint"

/* Returns STW_UNKNOWN, with the cause and, if one is known, a remedy. The secrets in `environment`
 * are masked. */
STW_MUST_USE stw_status *stw_rclone_failure(const stw_outcome *outcome, stw_cloud cloud,
                                            const stw_names *environment);

/* Whether the credentials are wrong, missing, or lack the permission. */
bool stw_rclone_was_denied(const stw_outcome *outcome);

#endif
