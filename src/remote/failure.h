/* Turns rclone's log into an error of one line. */
#ifndef STW_REMOTE_FAILURE_H
#define STW_REMOTE_FAILURE_H

#include "remote/process.h"
#include "remote/url.h"

#define STW_BUCKET_CURE "check its name, or create it"
#define STW_NETWORK_CURE "check the network and the endpoint"

/* STW_UNKNOWN, with the cause and perhaps a cure, and with none of the secrets in `environment`. */
STW_MUST_USE stw_status *stw_rclone_failure(const stw_outcome *outcome, stw_cloud cloud,
                                            const stw_names *environment);

/* Whether the keys are wrong, missing, or not allowed to do that. */
bool stw_rclone_was_denied(const stw_outcome *outcome);

#endif
