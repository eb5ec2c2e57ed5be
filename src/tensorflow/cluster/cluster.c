/* The tasks that TF_CONFIG lists, and their roles. */
#include "tensorflow/cluster/cluster.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "base/check_mode.h"
#include "base/options.h"
#include "tensorflow/cluster/tf_config.h"

#define INVALID(...) stw_status_format(STW_INVALID_ARGUMENT, __VA_ARGS__)
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

static const double longest_timeout_secs = 86400;

STW_DEFINE_INIT(stw_cluster_options, STW_CLUSTER_OPTIONS_INIT)

/* ---- Addresses ---- */

static stw_status *split_address(stw_cluster *cluster, stw_member *member) {
    const char *address = member->task.address, *colon = strrchr(address, ':');
    int length = colon ? (int)(colon - address) : 0;
    bool is_bracketed = length > 2 && *address == '[' && colon[-1] == ']';
    member->host =
        STW_TF_TEXT(&cluster->pool, "%.*s", length - 2 * is_bracketed, address + is_bracketed);
    if (!member->host) return stw_out_of_memory();
    member->port = colon ? colon + 1 : "";

    bool has_host = is_bracketed
                        ? inet_pton(AF_INET6, member->host, &(struct in6_addr){0}) == 1
                        : length > 0 && !member->host[strspn(member->host, HOST_CHARACTERS)];
    bool has_digits = !member->port[strspn(member->port, "0123456789")];
    long port = has_digits ? strtol(member->port, NULL, 10) : 0;
    if (has_host && port >= 1 && port <= UINT16_MAX) return NULL;
    return INVALID("%s has the address '%s'; write host:port or [IPv6 address]:port, with a port "
                   "from 1 to 65535",
                   member->task.name, address);
}

/* Refuses a wildcard address and, unless the network is trusted, any but loopback. It checks the
 * text alone, so that no name is looked up on an untrusted network. */
static stw_status *check_host(const stw_cluster *cluster, const stw_member *member) {
    struct in_addr v4;
    struct in6_addr v6;
    bool is_v4 = inet_pton(AF_INET, member->host, &v4) == 1;
    bool is_v6 = inet_pton(AF_INET6, member->host, &v6) == 1;
    if ((is_v4 && v4.s_addr == htonl(INADDR_ANY)) || (is_v6 && IN6_IS_ADDR_UNSPECIFIED(&v6)))
        return INVALID("%s stands for every interface; give the task one address", member->title);
    if (cluster->options.trust_network || strcmp(member->host, "localhost") == 0 ||
        (is_v4 && ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET) || (is_v6 && IN6_IS_ADDR_LOOPBACK(&v6)))
        return NULL;
    return stw_status_format(
        STW_PERMISSION_DENIED,
        "%s is not on loopback. TensorFlow's servers have no authentication, so whoever can reach "
        "one can read and write files as you. If everyone on that network may, give "
        "--trust-network (in C, trust_network)",
        member->title);
}

/* ---- The cluster ---- */

static stw_status *add_member(stw_cluster *cluster, const char *job, int index,
                              const char *address) {
    stw_tf_pool *pool = &cluster->pool;
    stw_member *member = &cluster->members[cluster->count];
    *member = (stw_member){
        .task = {.name = STW_TF_TEXT(pool, "%s:%d", job, index), .address = address},
        .job = job,
        .index = index,
        .device = STW_TF_TEXT(pool, "/job:%s/replica:0/task:%d", job, index),
        .target = STW_TF_TEXT(pool, "grpc://%s", address),
        .title = STW_TF_TEXT(pool, "%s:%d at %s", job, index, address),
    };
    if (!member->task.name || !member->device || !member->target || !member->title)
        return stw_out_of_memory();
    STW_TRY(split_address(cluster, member));
    STW_TRY(check_host(cluster, member));
    for (const stw_member *other = cluster->members; other < member; other++)
        if (strcmp(other->task.address, address) == 0)
            return INVALID("%s and %s share the address %s; give each a port of its own",
                           other->task.name, member->task.name, address);
    cluster->count++;
    return NULL;
}

static stw_status *add_job(stw_cluster *cluster, const stw_tf_job *job) {
    for (size_t i = 0; i < job->count; i++)
        STW_TRY(add_member(cluster, job->name, (int)i, job->addresses[i]));
    return NULL;
}

static stw_status *check_one_chief(const stw_tf_config *config) {
    if (config->chief.count > 0 && config->master.count > 0)
        return INVALID("it lists a chief and a master, which are two names for one role; make one "
                       "of them a worker");
    if (config->chief.count > 1 || config->master.count > 1)
        return INVALID("it lists more than one %s; make the others workers",
                       config->chief.count ? "chief" : "master");
    return NULL;
}

static stw_status *add_members(stw_cluster *cluster, const stw_tf_config *config) {
    STW_TRY(add_job(cluster, &config->chief));
    STW_TRY(add_job(cluster, &config->master));
    STW_TRY(add_job(cluster, &config->worker));
    size_t trainers = cluster->trainer_count = cluster->count;
    STW_TRY(add_job(cluster, &config->ps));
    size_t servers = cluster->count - trainers;
    if (trainers == 0) return INVALID("it lists no chief and no worker, so nothing would train");
    if (trainers > 1 && servers == 0)
        return INVALID("it lists no parameter server, and workers share their variables through "
                       "one; add a job 'ps'");
    cluster->holders = &cluster->members[servers ? trainers : 0];
    cluster->holder_count = servers ? servers : 1;
    cluster->has_evaluator = config->evaluator.count > 0;

    for (size_t i = 0; i < cluster->count; i++) {
        stw_task *task = &cluster->members[i].task;
        task->role = i >= trainers ? STW_TASK_PARAMETER_SERVER
                     : i > 0       ? STW_TASK_WORKER
                                   : STW_TASK_CHIEF;
        task->part = i < trainers ? (int64_t)i : 0;
        task->parts = (int64_t)trainers;
    }
    return NULL;
}

static stw_status *find_self(stw_cluster *cluster, const char *job, int index) {
    if (!job) return INVALID("it needs a 'task' with a 'type', as in " STW_TF_CONFIG_EXAMPLE);
    if (strcmp(job, "evaluator") == 0) {
        if (index != 0)
            return INVALID("its task is evaluator:%d, and a run has only evaluator:0", index);
        cluster->has_evaluator = true;
        cluster->task =
            (stw_task){STW_TASK_EVALUATOR, "evaluator:0", .parts = (int64_t)cluster->trainer_count};
        return NULL;
    }
    for (size_t i = 0; i < cluster->count; i++) {
        if (strcmp(cluster->members[i].job, job) != 0 || cluster->members[i].index != index)
            continue;
        cluster->self = &cluster->members[i];
        cluster->task = cluster->self->task;
        return NULL;
    }
    return INVALID("its task, %s:%d, is not in its cluster; indices count from 0", job, index);
}

/* Launchers give a one-machine job a task but no cluster, which is fine for a chief or worker 0.
 * Any other task implies a cluster whose list is missing. */
static stw_status *check_lone_task(const stw_tf_config *config) {
    const char *job = config->type ? config->type : "worker";
    bool trains =
        strcmp(job, "worker") == 0 || strcmp(job, "chief") == 0 || strcmp(job, "master") == 0;
    if (trains && config->index == 0) return NULL;
    return INVALID("its task is %s:%d, but it lists no cluster, and only a chief or worker 0 can "
                   "train alone; add a 'cluster', as in " STW_TF_CONFIG_EXAMPLE,
                   job, config->index);
}

static stw_status *parse(stw_cluster *cluster, const char *text) {
    stw_tf_config config;
    STW_TRY(stw_tf_config_parse(text, &cluster->pool, &config));
    if (config.task_count == 0) return check_lone_task(&config);
    STW_TRY(check_one_chief(&config));
    if (!(cluster->members = STW_TF_NEW(&cluster->pool, stw_member, config.task_count)))
        return stw_out_of_memory();
    STW_TRY(add_members(cluster, &config));
    return find_self(cluster, config.type, config.index);
}

static stw_status *fill(stw_cluster *cluster, const stw_cluster_options *given) {
    stw_cluster_options *options = &cluster->options;
    STW_TRY(STW_READ_OPTIONS(options, given));
    if (!(options->timeout_secs > 0 && options->timeout_secs <= longest_timeout_secs &&
          options->wait_secs > 0))
        return INVALID("a cluster's timeout and wait must be more than 0, and the timeout at most "
                       "a day");
    if (options->goal && !(options->goal = STW_TF_TEXT(&cluster->pool, "%s", options->goal)))
        return stw_out_of_memory();
    const char *text = options->config ? options->config : getenv("TF_CONFIG");
    options->config = NULL;
    return stw_is_given(text) ? stw_status_annotate(parse(cluster, text), "TF_CONFIG") : NULL;
}

stw_status *stw_cluster_create(const stw_cluster_options *options, stw_cluster **out) {
    *out = NULL;
    stw_cluster *cluster = malloc(sizeof *cluster);
    if (!cluster) return stw_out_of_memory();
    *cluster = (stw_cluster){.options = STW_CLUSTER_OPTIONS_INIT};
    stw_status *status = fill(cluster, options);
    if (!status && cluster->count > 0)
        status = stw_check_mode_refuse("join the cluster of", "TF_CONFIG");
    if (status || cluster->count == 0)
        stw_cluster_destroy(cluster);
    else
        *out = cluster;
    return status;
}

void stw_cluster_destroy(stw_cluster *cluster) {
    if (cluster) stw_tf_pool_free(&cluster->pool);
    free(cluster);
}

const stw_task *stw_cluster_task(const stw_cluster *cluster) {
    return &cluster->task;
}

bool stw_cluster_has_evaluator(const stw_cluster *cluster) {
    return cluster->has_evaluator;
}
