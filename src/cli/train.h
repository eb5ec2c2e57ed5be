/* The flags of `steward train`. A string that was not given is NULL. */
#ifndef STW_CLI_TRAIN_H
#define STW_CLI_TRAIN_H

#include <steward/cluster.h>

#include "cli/data_flags.h"

typedef struct stw_train_flags {
    const char *model;
    const char *tags;
    const char *signature;
    const char *train_op;
    const char *loss;
    stw_flag_list metrics;
    const char *init_op;
    const char *accept_model;
    stw_flag_list drop;

    const char *warm_start;
    bool warm_optimizer;
    stw_flag_list warm_skip;
    stw_flag_list warm_rename;
    stw_flag_list warm_include;
    stw_flag_list warm_exclude;
    const char *warm_strip_prefix;

    stw_flag_list data;  /* each is INPUT=FILE */
    stw_flag_list feeds; /* each is INPUT=VALUE */
    stw_data_flags reading;
    bool keeps_order;
    int64_t batch_size;
    bool has_batch_size;
    int64_t seed;
    int64_t steps; /* this and the other intervals are STW_DEFAULT unless given */
    int64_t epochs;

    const char *logdir;
    int64_t save_steps;
    double save_secs;
    int keep;
    double save_retry_secs;
    int64_t snapshot_limit;

    stw_flag_list eval_data;
    stw_flag_list eval_feeds;
    const char *eval_signature;
    int64_t eval_steps;
    const char *keep_best; /* METRIC, min:METRIC or max:METRIC */
    int patience;          /* 0 for none, as below */

    int lr_patience;
    const char *lr_metric; /* written as `keep_best` is */
    double lr_factor;
    double rollback_lr_factor; /* 0 for none, as below */
    double min_lr;

    int threads;
    int rollbacks;
    double watchdog_secs;
    double stop_grace_secs;
    double time_limit_secs; /* as in stw_safety */
    bool is_quiet;

    stw_cluster_options cluster;
} stw_train_flags;

/* Whether there is data to evaluate on: files, a part of them, or a dataset in the model. */
bool stw_train_has_eval_data(const stw_train_flags *flags);

#endif
