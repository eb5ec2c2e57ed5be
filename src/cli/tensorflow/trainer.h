/* The state of one `steward train` process. training.c sets it up, training_session.c creates its
 * session, and training_loop.c takes the steps. */
#ifndef STW_CLI_TENSORFLOW_TRAINER_H
#define STW_CLI_TENSORFLOW_TRAINER_H

#include "cli/tensorflow/validation.h"

typedef struct stw_cli_trainer {
    const stw_train_flags *flags;
    const stw_cluster *cluster; /* NULL on one machine */
    bool is_worker;             /* a cluster's worker, whose chief decides when training ends */
    bool was_finished;          /* the run was finished before this cluster started */
    stw_engine *engine;
    stw_training_data data;
    stw_learning_rate rate;
    stw_progress_details progress;
    stw_run *run;
    stw_run_record record;
    stw_lifecycle *life; /* NULL for a worker */
    bool has_input_ended;
    stw_hook *progress_hook;
    stw_hook *chief_hooks[4];
    size_t chief_hook_count;
    bool has_validation;
    stw_validation validation;
} stw_cli_trainer;

#endif
