/* Socket addresses, and finding the one that a task's server is to listen on. */
#ifndef STW_TENSORFLOW_CLUSTER_ADDRESS_H
#define STW_TENSORFLOW_CLUSTER_ADDRESS_H

#include <netinet/in.h>

#include "tensorflow/cluster/cluster.h"

typedef union stw_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_storage storage;
} stw_address;

/* Hosts are compared as IPv6 addresses, in which an IPv4 address is ::ffff:a.b.c.d. */
struct in6_addr stw_address_host(const stw_address *address);
bool stw_host_is_wildcard(struct in6_addr host);

/* Resolves the task's host name, retrying for up to the cluster's `wait_secs` until it gives an
 * address of this machine. A signal ends the wait with STW_PREEMPTED. */
STW_MUST_USE stw_status *stw_find_own_address(const stw_cluster *cluster, stw_address *out);

#endif
