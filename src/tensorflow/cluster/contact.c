#include "tensorflow/cluster/contact.h"

#include <errno.h>
#include <math.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/proto.h"
#include "config.pb-c.h"
#include "tensorflow/cluster/control.h"

stw_status *stw_pack_filters(const stw_member *const *members, size_t count, stw_buffer *out) {
    /* Concatenated protobuf messages parse as one merged message. */
    for (size_t i = 0; i < count; i++) {
        Stw__ConfigProto config = STW__CONFIG_PROTO__INIT;
        config.n_device_filters = 1;
        config.device_filters = (char *[]){(char *)members[i]->device};
        STW_TRY(stw_proto_pack(&config.base, out));
    }
    return NULL;
}

/* Appends a ConfigProto with a timeout of `secs`. It forces gRPC even for a server in this process,
 * since a direct call ignores the timeout. */
static stw_status *pack_timed(const stw_member *member, double secs, stw_buffer *out) {
    Stw__ConfigProto__Rpc rpc = STW__CONFIG_PROTO__RPC__INIT;
    rpc.has_use_rpc_for_inprocess_master = rpc.use_rpc_for_inprocess_master = true;
    Stw__ConfigProto config = STW__CONFIG_PROTO__INIT;
    config.rpc = &rpc;
    config.has_operation_timeout_ms = true;
    config.operation_timeout_ms = (int64_t)ceil(secs * 1000);
    STW_TRY(stw_proto_pack(&config.base, out));
    return stw_pack_filters(&member, 1, out);
}

/* ---- Checking the port ----
 * gRPC retries a closed port until its timeout, so a task that has exited would look like one that
 * hangs. A plain TCP connect fails at once. If that gets no answer, gRPC's timeout decides. */

/* Returns the errno if a connection definitely fails, and otherwise 0. */
static int connect_error(const struct addrinfo *address) {
    const struct timeval limit = {.tv_usec = 100000};
    int trial = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (trial < 0) return 0;
    bool has_failed = setsockopt(trial, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) == 0 &&
                      connect(trial, address->ai_addr, address->ai_addrlen) != 0;
    int error = has_failed && errno != EINPROGRESS && errno != EINTR ? errno : 0;
    (void)close(trial); /* nothing was sent */
    return error;
}

static stw_status *check_port(const stw_member *member) {
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int error = getaddrinfo(member->host, member->port, &hints, &found);
    if (error)
        return stw_status_format(STW_UNAVAILABLE, "%s cannot be looked up: %s", member->title,
                                 gai_strerror(error));
    const struct addrinfo *address = found;
    while (address && (error = connect_error(address))) address = address->ai_next;
    freeaddrinfo(found);
    if (!error) return NULL;
    return stw_status_format(STW_UNAVAILABLE, "%s cannot be reached: %s", member->title,
                             strerror_r(error, (char[128]){0}, 128));
}

/* One request to a server. `config` is the ConfigProto for its session. */
typedef stw_status *exchange_fn(void *user, const stw_member *member, const stw_buffer *config);

static stw_status *exchange_within(const stw_member *member, double secs, exchange_fn *fn,
                                   void *user) {
    stw_buffer config = {0};
    stw_status *status = pack_timed(member, secs, &config);
    if (!status) status = fn(user, member, &config);
    stw_buffer_free(&config);
    return status;
}

/* Takes `failure`, and returns a short STW_UNAVAILABLE that names the task. gRPC's own messages run
 * to several lines and say no more. */
static stw_status *explain(const stw_cluster *cluster, const stw_member *member,
                           stw_status *failure) {
    if (!failure) return NULL;
    stw_code code = stw_status_code(failure);
    stw_status *status =
        code == STW_DEADLINE_EXCEEDED
            ? stw_status_format(STW_UNAVAILABLE, "%s has not answered for %g s", member->title,
                                cluster->options.timeout_secs)
        : code == STW_UNAVAILABLE
            ? stw_status_format(STW_UNAVAILABLE, "%s cannot be reached", member->title)
            : stw_status_format(STW_UNAVAILABLE, "%s does not answer as that task: %s",
                                member->title, stw_status_message(failure));
    stw_status_free(failure);
    return status;
}

/* A task may exit right after its port was checked, as many do at the end of a run. So the first
 * try has a short timeout, and the rest is spent only if the port is still open. */
static stw_status *exchange(const stw_cluster *cluster, const stw_member *member, exchange_fn *fn,
                            void *user) {
    double whole = cluster->options.timeout_secs, brief = fmin(0.5, whole / 4);
    STW_TRY(check_port(member));
    stw_status *failure = exchange_within(member, brief, fn, user);
    if (!failure) return NULL;
    stw_status_free(failure);
    STW_TRY(check_port(member));
    return explain(cluster, member, exchange_within(member, whole - brief, fn, user));
}

/* ---- Probes ---- */

static stw_status *read_incarnation(TF_Session *session, uint64_t *out) {
    TF_Status *outcome = TF_NewStatus();
    TF_DeviceList *devices = TF_SessionListDevices(session, outcome);
    if (TF_GetCode(outcome) == TF_OK) *out = TF_DeviceListIncarnation(devices, 0, outcome);
    TF_DeleteDeviceList(devices);
    if (TF_GetCode(outcome) == TF_OK) TF_CloseSession(session, outcome);
    stw_status *status = stw_tf_status(outcome);
    outcome = TF_NewStatus();
    TF_DeleteSession(session, outcome);
    TF_DeleteStatus(outcome);
    return status;
}

static stw_status *ask_incarnation(void *out, const stw_member *member, const stw_buffer *config) {
    TF_Graph *graph = TF_NewGraph();
    TF_Status *outcome = TF_NewStatus();
    TF_SessionOptions *options = TF_NewSessionOptions();
    TF_SetTarget(options, member->target);
    TF_SetConfig(options, config->items, config->count, outcome);
    TF_Session *session = TF_GetCode(outcome) ? NULL : TF_NewSession(graph, options, outcome);
    TF_DeleteSessionOptions(options);
    stw_status *status = stw_tf_status(outcome);
    if (!status) status = read_incarnation(session, out);
    TF_DeleteGraph(graph);
    return status;
}

stw_status *stw_probe(const stw_cluster *cluster, const stw_member *member,
                      uint64_t *out_incarnation) {
    return exchange(cluster, member, ask_incarnation, out_incarnation);
}

bool stw_answers(const stw_cluster *cluster, const stw_member *member) {
    stw_status *status = stw_probe(cluster, member, &(uint64_t){0});
    bool answers = !status;
    stw_status_free(status);
    return answers;
}

/* ---- Variables ---- */

static stw_status *open_with(const stw_member *member, const stw_buffer *timed, const char *name,
                             stw_session **out) {
    stw_tf_model *model;
    STW_TRY(stw_tf_model_create(TF_NewGraph(), &model));
    stw_session_config config = STW_SESSION_CONFIG_INIT;
    config.target = member->target;
    config.serialized = timed->items;
    config.serialized_size = timed->count;
    stw_status *status = stw_control_add_variable(model, member, name, false);
    if (!status) status = stw_session_create(model->engine, &config, out);
    stw_engine_destroy(model->engine);
    return status;
}

stw_status *stw_contact_open(const stw_cluster *cluster, const stw_member *member, const char *name,
                             stw_session **out) {
    *out = NULL;
    stw_buffer timed = {0};
    stw_status *status = pack_timed(member, cluster->options.timeout_secs, &timed);
    if (!status) status = open_with(member, &timed, name, out);
    stw_buffer_free(&timed);
    return status;
}

typedef struct {
    const char *name;
    int64_t value;
    bool is_write;
} access_request;

static stw_status *access_variable(void *user, const stw_member *member, const stw_buffer *config) {
    access_request *request = user;
    stw_session *session;
    STW_TRY(open_with(member, config, request->name, &session));
    stw_status *status = request->is_write
                             ? stw_control_write(session, request->name, request->value)
                             : stw_control_read(session, request->name, &request->value);
    stw_status_free(stw_session_finish(session, NULL)); /* a released server may have exited */
    return status;
}

stw_status *stw_contact_read(const stw_cluster *cluster, const stw_member *member, const char *name,
                             int64_t *out) {
    access_request request = {.name = name};
    STW_TRY(exchange(cluster, member, access_variable, &request));
    *out = request.value;
    return NULL;
}

bool stw_contact_write(const stw_cluster *cluster, const stw_member *member, const char *name,
                       int64_t value) {
    stw_status *status =
        exchange(cluster, member, access_variable, &(access_request){name, value, true});
    bool is_written = !status;
    stw_status_free(status);
    return is_written;
}

void stw_release(const stw_cluster *cluster, const stw_member *member, double deadline) {
    while (!stw_contact_write(cluster, member, STW_RELEASED, 1) && stw_now() < deadline)
        stw_sleep(0.1);
}
