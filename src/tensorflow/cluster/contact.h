/* Short exchanges with one task's server, on sessions of their own in which every call is cut off
 * after the cluster's timeout. All are thread-safe. */
#ifndef STW_TENSORFLOW_CLUSTER_CONTACT_H
#define STW_TENSORFLOW_CLUSTER_CONTACT_H

#include "tensorflow/cluster/cluster.h"

/* Gives a number that changes when the server restarts, or STW_UNAVAILABLE with the task's name. It
 * runs no op, so a server that is busy computing still answers. */
STW_MUST_USE stw_status *stw_probe(const stw_cluster *cluster, const stw_member *member,
                                   uint64_t *out_incarnation);

bool stw_answers(const stw_cluster *cluster, const stw_member *member);

/* A session, which the caller owns, whose graph is the variable STW_RELEASED on that server. */
STW_MUST_USE stw_status *stw_release_session(const stw_cluster *cluster, const stw_member *member,
                                             stw_session **out);
#define STW_RELEASED STW_BOARD "released"

/* Tells a server that training has ended. Tries at least once, and until `deadline`. */
void stw_release(const stw_cluster *cluster, const stw_member *member, double deadline);

/* Appends a ConfigProto that hides every task but these from a session, which would otherwise wait
 * for them all. */
STW_MUST_USE stw_status *stw_pack_filters(const stw_member *const *members, size_t count,
                                          stw_buffer *out);

#endif
