#include "tensorflow/cluster/confinement.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <steward/sys/server.h>

#include "base/fs.h"
#include "tensorflow/cluster/address.h"

static struct in6_addr own_host;
static atomic_bool is_confined; /* set once, after `own_host` */

static bool is_internet(const stw_address *address) {
    return address->any.sa_family == AF_INET || address->any.sa_family == AF_INET6;
}

int stw_server_bind(int socket, const struct sockaddr *address, socklen_t size) {
    stw_address given = {0};
    if (is_confined && address && size <= sizeof given) memcpy(&given, address, size);
    if (!is_internet(&given) || !stw_host_is_wildcard(stw_address_host(&given)))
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
    stw_address bound = {0};
    if (getsockname(socket, &bound.any, &(socklen_t){sizeof bound}) != 0) return false;
    struct in6_addr host = stw_address_host(&bound);
    return IN6_ARE_ADDR_EQUAL(&host, &own_host);
}

/* ---- Before the server starts ---- */

static stw_status *explain_bind_error(int error) {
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
static stw_status *try_bind(stw_address address) {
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
        status = explain_bind_error(errno);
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
    stw_address address = {0};
    STW_TRY(stw_find_own_address(cluster, &address));
    own_host = stw_address_host(&address);
    is_confined = true;
    return try_bind(address);
}

/* ---- After the server starts ---- */

static bool listens_on_network(int descriptor) {
    int listens = 0;
    stw_address bound = {0};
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
