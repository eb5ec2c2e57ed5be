#include "tensorflow/cluster/confinement.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <steward/sys/server.h>

#include "base/fs.h"

enum { V4_OFFSET = 12, LOOPBACK_NETWORK = 127 };

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_storage storage;
} endpoint;

/* Hosts are compared as IPv6 addresses, in which an IPv4 address is ::ffff:a.b.c.d. */
static struct in6_addr own_host;
static atomic_bool is_confined; /* set once, after `own_host` */

static bool is_internet(const endpoint *address) {
    return address->any.sa_family == AF_INET || address->any.sa_family == AF_INET6;
}

static struct in6_addr host_of(const endpoint *address) {
    if (address->any.sa_family == AF_INET6) return address->v6.sin6_addr;
    struct in6_addr host = {.s6_addr = {[V4_OFFSET - 2] = 0xff, 0xff}};
    memcpy(&host.s6_addr[V4_OFFSET], &address->v4.sin_addr, sizeof address->v4.sin_addr);
    return host;
}

static bool is_wildcard(struct in6_addr host) {
    return IN6_IS_ADDR_UNSPECIFIED(&host) || (IN6_IS_ADDR_V4MAPPED(&host) && !host.s6_addr32[3]);
}

static bool is_loopback(struct in6_addr host) {
    return IN6_IS_ADDR_LOOPBACK(&host) ||
           (IN6_IS_ADDR_V4MAPPED(&host) && host.s6_addr[V4_OFFSET] == LOOPBACK_NETWORK);
}

int stw_server_bind(int socket, const struct sockaddr *address, socklen_t size) {
    endpoint given = {0};
    if (is_confined && address && size <= sizeof given) memcpy(&given, address, size);
    if (!is_internet(&given) || !is_wildcard(host_of(&given)))
        return (int)syscall(SYS_bind, socket, address, size);

    if (given.any.sa_family == AF_INET6) {
        given.v6.sin6_addr = own_host;
    } else if (IN6_IS_ADDR_V4MAPPED(&own_host)) {
        given.v4.sin_addr.s_addr = own_host.s6_addr32[3];
    } else {
        errno = EADDRNOTAVAIL;
        return -1;
    }
    return (int)syscall(SYS_bind, socket, &given, size);
}

static bool is_on_own_host(int socket) {
    endpoint bound = {0};
    if (getsockname(socket, &bound.any, &(socklen_t){sizeof bound}) != 0) return false;
    struct in6_addr host = host_of(&bound);
    return IN6_ARE_ADDR_EQUAL(&host, &own_host);
}

/* ---- Before ---- */

/* Of a name's addresses it takes the first for IPv4, if there is one. */
static stw_status *resolve(const stw_member *self, endpoint *out) {
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int error = getaddrinfo(self->host, self->port, &hints, &found);
    if (error)
        return stw_status_format(STW_NOT_FOUND, "cannot look up '%s': %s", self->host,
                                 gai_strerror(error));
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next) chosen = chosen->ai_next;
    if (chosen->ai_family != AF_INET) chosen = found;
    memcpy(out, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(found);
    return NULL;
}

static stw_status *explain_refusal(int error) {
    if (error == EADDRINUSE)
        return stw_status_format(STW_ALREADY_EXISTS,
                                 "its port is in use; stop what has it, which may be an earlier "
                                 "copy of this task, or choose another port");
    if (error == EADDRNOTAVAIL)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "that address is not this machine's; check the task in TF_CONFIG");
    return stw_status_from_errno(error, "cannot bind its address");
}

/* Binds as TensorFlow will, but does not listen. */
static stw_status *rehearse(endpoint address) {
    bool is_v4 = address.any.sa_family == AF_INET;
    if (is_v4)
        address.v4.sin_addr.s_addr = htonl(INADDR_ANY);
    else
        address.v6.sin6_addr = in6addr_any;
    int trial = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (trial < 0) return stw_status_from_errno(errno, "cannot make a socket");
    stw_status *status = NULL;
    if (setsockopt(trial, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(trial, &address.any, is_v4 ? sizeof address.v4 : sizeof address.v6) != 0)
        status = explain_refusal(errno);
    else if (!is_on_own_host(trial))
        status = stw_status_format(STW_FAILED_PRECONDITION,
                                   "it would listen on every interface, since this program does "
                                   "not define bind(); run `steward serve` for this task instead");
    (void)close(trial); /* nothing was sent */
    return status;
}

stw_status *stw_confine(const stw_cluster *cluster) {
    static atomic_bool was_called;
    if (atomic_exchange(&was_called, true))
        return stw_status_format(STW_FAILED_PRECONDITION, "a process can start only one server");
    endpoint address = {0};
    STW_TRY(resolve(cluster->self, &address));
    own_host = host_of(&address);
    if (is_wildcard(own_host) || !(is_loopback(own_host) || cluster->options.trust_network))
        return stw_status_format(STW_PERMISSION_DENIED,
                                 "'%s' stands for more than one loopback or trusted address; write "
                                 "the address in numbers",
                                 cluster->self->host);
    is_confined = true;
    return rehearse(address);
}

/* ---- After ---- */

static bool listens_on_network(int descriptor) {
    int listens = 0;
    endpoint bound = {0};
    return getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens,
                      &(socklen_t){sizeof listens}) == 0 &&
           listens && getsockname(descriptor, &bound.any, &(socklen_t){sizeof bound}) == 0 &&
           is_internet(&bound);
}

stw_status *stw_check_confined(const stw_cluster *cluster) {
    stw_names descriptors = {0};
    stw_status *status = stw_fs_list("/proc/self/fd", &descriptors);
    size_t listening = 0, confined = 0;
    for (size_t i = 0; i < descriptors.count; i++) {
        int descriptor = (int)strtol(descriptors.items[i], NULL, 10);
        if (!listens_on_network(descriptor)) continue;
        listening++;
        confined += is_on_own_host(descriptor);
    }
    stw_names_free(&descriptors);
    if (status || (listening > 0 && confined == listening)) return status;
    return stw_status_format(STW_INTERNAL, "the process does not listen on '%s' alone",
                             cluster->self->host);
}
