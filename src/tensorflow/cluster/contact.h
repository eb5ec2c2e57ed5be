/* Short requests to one task's server. Each uses a session of its own, whose calls time out after
 * the cluster's `timeout_secs`. All are thread-safe. */
#ifndef STW_TENSORFLOW_CLUSTER_CONTACT_H
#define STW_TENSORFLOW_CLUSTER_CONTACT_H

#include "tensorflow/cluster/cluster.h"

/* Gives the server's incarnation, a number that changes when the server restarts, or fails with
 * STW_UNAVAILABLE and the task's name. It runs no op, so a server that is busy computing still
 * answers. */
STW_MUST_USE stw_status *stw_probe(const stw_cluster *cluster, const stw_member *member,
                                   uint64_t *out_incarnation);

/* Whether stw_probe() succeeds. */
bool stw_answers(const stw_cluster *cluster, const stw_member *member);

/* Opens a session, which the caller owns, whose graph is just the control variable `name` on that
 * server. */
STW_MUST_USE stw_status *stw_contact_open(const stw_cluster *cluster, const stw_member *member,
                                          const char *name, stw_session **out);

/* These open such a session for one read or write. The write returns whether it succeeded. */
STW_MUST_USE stw_status *stw_contact_read(const stw_cluster *cluster, const stw_member *member,
                                          const char *name, int64_t *out);
bool stw_contact_write(const stw_cluster *cluster, const stw_member *member, const char *name,
                       int64_t value);

/* Tells a server that training has ended. Tries at least once, and until `deadline`. */
void stw_release(const stw_cluster *cluster, const stw_member *member, double deadline);

/* Appends a ConfigProto whose device filters hide every task but `members`. Without them, a session
 * waits for all tasks of the cluster. */
STW_MUST_USE stw_status *stw_pack_filters(const stw_member *const *members, size_t count,
                                          stw_buffer *out);

#endif
