/* A chief whose step fails, and which closes its session as if nothing had happened.
 *
 * Usage: careless_chief_tf MODEL RUN_DIRECTORY */
#include <steward/cluster.h>
#include <steward/tensorflow.h>

static stw_status *fail_step(void *user, stw_session *session, int64_t step) {
    (void)user, (void)session, (void)step;
    return stw_status_create(STW_INVALID_ARGUMENT, "a bad batch");
}

static stw_status *train(stw_engine *model, const char *logdir) {
    stw_training_options options = STW_TRAINING_OPTIONS_INIT;
    options.logdir = logdir;
    stw_session *session;
    STW_TRY(stw_cluster_session_create(model, &options, &session));
    stw_status_free(stw_session_step(session, fail_step, NULL));
    return stw_session_finish(session, NULL);
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    stw_cluster *cluster;
    stw_status *status = stw_cluster_create(NULL, &cluster);
    stw_tensorflow_options options = STW_TENSORFLOW_OPTIONS_INIT;
    options.cluster = cluster;
    stw_engine *model = NULL;
    if (!status) status = stw_tensorflow_open(argv[1], &options, &model);
    if (!status) status = train(model, argv[2]);
    stw_engine_destroy(model);
    stw_cluster_destroy(cluster);
    return stw_exit_status(status);
}
