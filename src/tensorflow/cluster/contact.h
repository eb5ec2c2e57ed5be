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

/* A session, which the caller owns, whose graph is one board variable on that server. */
STW_MUST_USE stw_status *stw_contact_open(const stw_cluster *cluster, const stw_member *member,
                                          const char *name, stw_session **out);

/* Each on such a session of its own. The write returns whether it got through. */
STW_MUST_USE stw_status *stw_contact_read(const stw_cluster *cluster, const stw_member *member,
                                          const char *name, int64_t *out);
bool stw_contact_write(const stw_cluster *cluster, const stw_member *member, const char *name,
                       int64_t value);

/* Tells a server that training has ended. Tries at least once, and until `deadline`. */
void stw_release(const stw_cluster *cluster, const stw_member *member, double deadline);

/* Appends a ConfigProto that hides every task but these from a session, which would otherwise wait
 * for them all. */
STW_MUST_USE stw_status *stw_pack_filters(const stw_member *const *members, size_t count,
                                          stw_buffer *out);

#endif
