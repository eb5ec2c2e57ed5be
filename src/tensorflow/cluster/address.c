#include "tensorflow/cluster/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <math.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

#include <steward/log.h>

#include "base/clock.h"
#include "lifecycle/preemption.h"

enum { V4_OFFSET = 12 };

struct in6_addr stw_address_host(const stw_address *address) {
    if (address->any.sa_family == AF_INET6) return address->v6.sin6_addr;
    struct in6_addr host = {.s6_addr = {[V4_OFFSET - 2] = 0xff, 0xff}};
    memcpy(&host.s6_addr[V4_OFFSET], &address->v4.sin_addr, sizeof address->v4.sin_addr);
    return host;
}

bool stw_host_is_wildcard(struct in6_addr host) {
    return IN6_IS_ADDR_UNSPECIFIED(&host) || (IN6_IS_ADDR_V4MAPPED(&host) && !host.s6_addr32[3]);
}

static bool is_loopback(const stw_address *address) {
    struct in6_addr host = stw_address_host(address);
    return IN6_IS_ADDR_LOOPBACK(&host) ||
           (IN6_IS_ADDR_V4MAPPED(&host) && host.s6_addr[V4_OFFSET] == IN_LOOPBACKNET);
}

typedef struct {
    char text[INET6_ADDRSTRLEN];
} address_text;

static address_text text_of(const stw_address *address) {
    address_text out = {""};
    const void *host = &address->v6.sin6_addr;
    if (address->any.sa_family == AF_INET) host = &address->v4.sin_addr;
    (void)inet_ntop(address->any.sa_family, host, out.text, sizeof out.text); /* it fits */
    return out;
}

/* Whether the address belongs to another machine, as a trial bind() shows. Any other failure is
 * left for the server's own bind() to report. */
static bool is_elsewhere(stw_address address) {
    bool is_v4 = address.any.sa_family == AF_INET;
    *(is_v4 ? &address.v4.sin_port : &address.v6.sin6_port) = 0;
    int trial = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (trial < 0) return false;
    bool is_refused = bind(trial, &address.any, is_v4 ? sizeof address.v4 : sizeof address.v6) &&
                      errno == EADDRNOTAVAIL;
    (void)close(trial); /* nothing was sent */
    return is_refused;
}

/* ---- One lookup ----
 * These return STW_UNAVAILABLE for a failure that a DNS update may still cure. */

/* Whether the host is a name that DNS or the hosts file must resolve. */
static bool is_named(const stw_member *member) {
    return strcmp(member->host, "localhost") != 0 && !strchr(member->host, ':') &&
           !inet_aton(member->host, &(struct in_addr){0});
}

/* Gives the host's first IPv4 address, or else its first address. */
static stw_status *look_up(const stw_member *member, stw_address *out) {
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int error = getaddrinfo(member->host, member->port, &hints, &found);
    if (error == EAI_MEMORY) return stw_out_of_memory();
    if (error)
        return stw_status_format(is_named(member) ? STW_UNAVAILABLE : STW_NOT_FOUND,
                                 "cannot look up '%s': %s", member->host, gai_strerror(error));
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next) chosen = chosen->ai_next;
    if (chosen->ai_family != AF_INET) chosen = found;
    memcpy(out, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(found);
    return NULL;
}

static stw_status *refuse_loopback(const stw_member *self, const stw_address *own,
                                   const stw_member *peer) {
    return stw_status_format(
        STW_FAILED_PRECONDITION,
        "on this machine '%s' stands for the loopback address %s, which %s cannot reach from "
        "another. In /etc/hosts, give that name the address that the other tasks use, or write "
        "that address in TF_CONFIG",
        self->host, text_of(own).text, peer->title);
}

/* Debian's hosts file maps a machine's own name to 127.0.1.1. That works only if every task is on
 * this machine. A peer whose name does not resolve yet cannot be checked, so it is waited for. */
static stw_status *check_peers_are_here(const stw_cluster *cluster, const stw_address *own) {
    stw_status *unknown = NULL;
    for (size_t i = 0; i < cluster->count; i++) {
        stw_address peer = {0};
        stw_status *status = look_up(&cluster->members[i], &peer);
        if (!status && !is_loopback(&peer) && is_elsewhere(peer))
            return stw_status_first(refuse_loopback(cluster->self, own, &cluster->members[i]),
                                    unknown);
        unknown = stw_status_first(unknown, status);
    }
    return stw_status_annotate(unknown,
                               "'%s' stands for the loopback address %s, so every task must be on "
                               "this machine",
                               cluster->self->host, text_of(own).text);
}

static stw_status *try_once(const stw_cluster *cluster, stw_address *out) {
    const stw_member *self = cluster->self;
    STW_TRY(look_up(self, out));
    if (stw_host_is_wildcard(stw_address_host(out)) ||
        !(is_loopback(out) || cluster->options.trust_network))
        return stw_status_format(STW_PERMISSION_DENIED,
                                 "'%s' stands for more than one loopback or trusted address; write "
                                 "the address in numbers",
                                 self->host);
    if (!is_named(self)) return NULL;
    if (is_loopback(out)) return check_peers_are_here(cluster, out);
    if (!is_elsewhere(*out)) return NULL;
    /* For a while after a task has moved, its name still gives the old address. */
    return stw_status_format(STW_UNAVAILABLE, "'%s' stands for %s, which is not this machine's",
                             self->host, text_of(out).text);
}

/* ---- Waiting ---- */

static stw_status *give_up(const stw_cluster *cluster, const stw_status *reason) {
    return stw_status_format(STW_DEADLINE_EXCEEDED,
                             "gave up after waiting %g s: %s. Check the names in TF_CONFIG; on "
                             "Kubernetes, set publishNotReadyAddresses in their Service",
                             cluster->options.wait_secs, stw_status_message(reason));
}

/* Takes `status`, the outcome of the first try. */
static stw_status *keep_trying(const stw_cluster *cluster, stw_status *status, stw_address *out) {
    stw_status *reported = NULL;
    for (double since = stw_now(); stw_status_code(status) == STW_UNAVAILABLE;) {
        if (strcmp(stw_status_message(status), stw_status_message(reported)) != 0)
            stw_log(STW_LOG_INFO, "waiting to serve %s: %s", cluster->self->title,
                    stw_status_message(status));
        stw_status_free(reported);
        reported = status;
        double waited = stw_now() - since;
        status = waited < cluster->options.wait_secs
                     ? stw_sleep_unless_preempted(fmin(0.1 + waited / 10, 1))
                     : give_up(cluster, reported);
        if (!status) status = try_once(cluster, out);
    }
    stw_status_free(reported);
    return status;
}

stw_status *stw_find_own_address(const stw_cluster *cluster, stw_address *out) {
    stw_status *status = try_once(cluster, out);
    if (stw_status_code(status) != STW_UNAVAILABLE) return status;
    stw_preemption_enter(true);
    status = keep_trying(cluster, status, out);
    return stw_preemption_leave(true, status ? status : stw_sleep_unless_preempted(0));
}
