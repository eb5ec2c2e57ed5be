/* What a process does as a task of the cluster that TF_CONFIG describes. */
#include <inttypes.h>
#include <stdlib.h>

#include <steward/sys/server.h>

#include "cli/memory.h"
#include "cli/signals.h"
#include "cli/tensorflow/jobs.h"
#include "cli/train.h"

/* Interposes bind(), so that TensorFlow's calls come here and not to the C library. With
 * _GNU_SOURCE, glibc declares the address as a union of pointers, so the function needs another
 * name in C. */
__attribute__((visibility("default"))) int stw_cli_bind(int socket, const struct sockaddr *address,
                                                        socklen_t size) __asm__("bind");

int stw_cli_bind(int socket, const struct sockaddr *address, socklen_t size) {
    return stw_server_bind(socket, address, size);
}

/* A server cannot be stopped, so no exit handler may run beside its threads. */
static _Noreturn void end_task(stw_status *status) {
    _Exit(stw_cli_finish(status));
}

static stw_status *open_cluster(const stw_cluster_options *options, stw_cluster **out) {
    /* gRPC would send the tasks' traffic to any proxy that the environment names. */
    (void)setenv("TF_GRPC_DEFAULT_OPTIONS", "grpc.enable_http_proxy=0", false);
    return stw_cluster_create(options, out);
}

static stw_status *serve(const stw_cluster *cluster, int threads, const stw_training_options *run) {
    STW_TRY(stw_server_start(cluster, threads));
    stw_cli_on_stop_signal(STW_STOP_BY_SESSION);
    return stw_server_wait(cluster, run);
}

stw_status *stw_cli_run_server(const stw_cluster_options *options, int threads) {
    stw_cluster *cluster;
    STW_TRY(open_cluster(options, &cluster));
    if (cluster) end_task(serve(cluster, threads, NULL));
    return stw_status_format(STW_INVALID_ARGUMENT, "TF_CONFIG describes no cluster; `steward serve "
                                                   "--help` has an example");
}

/* Describes when training ends. It uses the flags alone, since a parameter server reads no data. */
static const char *describe_goal(const stw_train_flags *flags) {
    return stw_cli_format("steps %" PRId64 ", epochs %" PRId64 ", patience %d", flags->steps,
                          flags->epochs, flags->patience);
}

static stw_status *run_role(const stw_train_flags *flags, const stw_cluster *cluster) {
    stw_training_options run = STW_TRAINING_OPTIONS_INIT;
    run.logdir = flags->logdir;
    stw_task_role role = stw_cluster_task(cluster)->role;
    if (role == STW_TASK_PARAMETER_SERVER) return serve(cluster, flags->threads, &run);
    if (role == STW_TASK_EVALUATOR) return stw_cli_run_evaluator(flags, cluster, &run);
    STW_TRY(stw_server_start(cluster, flags->threads));
    return stw_cli_run_training(flags, cluster);
}

stw_status *stw_cli_run_task(const stw_train_flags *flags) {
    stw_cluster_options options = flags->cluster;
    options.goal = describe_goal(flags);
    stw_cluster *cluster;
    STW_TRY(open_cluster(&options, &cluster));
    if (cluster) end_task(run_role(flags, cluster));
    return stw_cli_run_training(flags, NULL);
}
