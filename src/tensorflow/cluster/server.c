/* A task's TensorFlow server. One that has started can be neither stopped nor deleted. */
#include <steward/sys/server.h>

#include <string.h>

#include <steward/log.h>

#include "base/clock.h"
#include "base/proto.h"
#include "config.pb-c.h"
#include "lifecycle/preemption.h"
#include "server.pb-c.h"
#include "tensorflow/cluster/confinement.h"
#include "tensorflow/cluster/contact.h"
#include "tensorflow/cluster/control.h"
#include "tensorflow/cluster/finish.h"
#include "tensorflow/cluster/heartbeat.h"

static const double poll_secs = 0.2;

/* ---- Starting ---- */

/* Appends a ServerDef with just this job. Concatenated protobuf messages parse as one merged
 * message. */
static stw_status *pack_job(const stw_member *members, size_t count, stw_tf_pool *pool,
                            stw_buffer *out) {
    Stw__ServerDef__Job job = STW__SERVER_DEF__JOB__INIT;
    Stw__ServerDef__Task *tasks = STW_TF_NEW(pool, Stw__ServerDef__Task, count);
    job.task = stw_tf_pool_allocate(pool, count, sizeof(void *));
    if (!tasks || !job.task) return stw_out_of_memory();
    job.name = (char *)members->job;
    for (size_t i = 0; i < count; i++) {
        stw__server_def__task__init(job.task[job.n_task++] = &tasks[i]);
        tasks[i].has_index = true;
        tasks[i].index = members[i].index;
        tasks[i].address = (char *)members[i].task.address;
    }
    Stw__ServerDef__Cluster cluster = STW__SERVER_DEF__CLUSTER__INIT;
    cluster.n_job = 1;
    cluster.job = (Stw__ServerDef__Job *[]){&job};
    Stw__ServerDef server = STW__SERVER_DEF__INIT;
    server.cluster = &cluster;
    return stw_proto_pack(&server.base, out);
}

static stw_status *pack_jobs(const stw_cluster *cluster, stw_buffer *out) {
    stw_tf_pool pool = {0};
    stw_status *status = NULL;
    for (size_t first = 0, end = 0; !status && first < cluster->count; first = end) {
        const stw_member *members = cluster->members;
        while (end < cluster->count && strcmp(members[end].job, members[first].job) == 0) end++;
        status = pack_job(&members[first], end - first, &pool, out);
    }
    stw_tf_pool_free(&pool);
    return status;
}

static stw_status *pack_task(const stw_member *self, int threads, stw_buffer *out) {
    Stw__ConfigProto__Gpu gpu = STW__CONFIG_PROTO__GPU__INIT;
    gpu.has_allow_growth = gpu.allow_growth = true; /* several tasks may share a machine */
    Stw__ConfigProto config = STW__CONFIG_PROTO__INIT;
    config.gpu = &gpu;
    config.has_intra_op_threads = config.has_inter_op_threads = true;
    config.intra_op_threads = config.inter_op_threads = threads;
    stw_buffer packed = {0};
    stw_status *status = stw_proto_pack(&config.base, &packed);

    Stw__ServerDef server = STW__SERVER_DEF__INIT;
    server.job_name = (char *)self->job;
    server.has_task_index = server.has_default_session_config = true;
    server.task_index = self->index;
    server.default_session_config = stw_proto_bytes(packed.items, packed.count);
    server.protocol = "grpc";
    if (!status) status = stw_proto_pack(&server.base, out);
    stw_buffer_free(&packed);
    return status;
}

/* A server listens as soon as it is created, but answers only once started. So its address is
 * checked before it can answer, and again afterwards. */
static stw_status *start_confined(const stw_cluster *cluster, const stw_buffer *definition) {
    static TF_Server *server;
    STW_TRY(stw_confine(cluster));
    TF_Status *outcome = TF_NewStatus();
    server = TF_NewServer(definition->items, definition->count, outcome);
    STW_TRY(stw_tf_status(outcome));
    STW_TRY(stw_check_confined(cluster));
    outcome = TF_NewStatus();
    TF_ServerStart(server, outcome);
    STW_TRY(stw_tf_status(outcome));
    return stw_check_confined(cluster);
}

stw_status *stw_server_start(const stw_cluster *cluster, int threads) {
    if (!cluster->self)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "an evaluator needs no server: it only reads checkpoints");
    stw_buffer definition = {0};
    stw_status *status = pack_jobs(cluster, &definition);
    if (!status) status = pack_task(cluster->self, threads, &definition);
    if (!status) status = start_confined(cluster, &definition);
    stw_buffer_free(&definition);
    if (!status) stw_log(STW_LOG_INFO, "serving %s", cluster->self->title);
    return stw_status_annotate(status, "cannot serve %s", cluster->self->title);
}

/* ---- Waiting ---- */

/* Keeps a preempted server up until the chief exits, for one timeout at most: a scheduler signals
 * all tasks at once, and the chief cannot save without its servers. Returns `preemption`. */
static stw_status *let_chief_save(const stw_cluster *cluster, stw_status *preemption) {
    double deadline = stw_now() + cluster->options.timeout_secs;
    while (stw_now() < deadline && stw_answers(cluster, stw_cluster_chief(cluster)))
        stw_sleep(poll_secs);
    return preemption;
}

/* Waits until the chief releases this server or marks the run finished. `finish` may be NULL. */
static stw_status *await_release(const stw_cluster *cluster, stw_session *session,
                                 const stw_finish *finish) {
    for (stw_heartbeat_monitor monitor = {.expects_heartbeat = finish != NULL};;) {
        int64_t is_released = 0;
        bool is_finished = false;
        if (finish) STW_TRY(stw_finish_check(finish, &is_finished));
        /* A step may keep every thread of the server busy for longer than the timeout. */
        STW_TRY(stw_status_ignore(stw_control_read(session, STW_RELEASED, &is_released),
                                  STW_CODE_BIT(STW_DEADLINE_EXCEEDED)));
        if (is_released) stw_sleep(poll_secs); /* so that the reply reaches the chief */
        if (is_released || is_finished) return NULL;
        STW_TRY(stw_heartbeat_check(&monitor, cluster));
        stw_status *preemption = stw_sleep_unless_preempted(poll_secs);
        if (preemption) return let_chief_save(cluster, preemption);
    }
}

stw_status *stw_server_wait(const stw_cluster *cluster, const stw_training_options *run) {
    if (!cluster->self)
        return stw_status_format(STW_INVALID_ARGUMENT, "an evaluator has no server");
    stw_finish finish;
    if (run) STW_TRY(stw_finish_init(&finish, cluster, run));
    stw_preemption_enter(true);
    stw_session *session;
    stw_status *status = stw_contact_open(cluster, cluster->self, STW_RELEASED, &session);
    if (!status) status = await_release(cluster, session, run ? &finish : NULL);
    return stw_preemption_leave(true, stw_session_finish(session, status));
}
