/* `steward evaluate`: loads the weights, evaluates once, and prints the metrics. */
#include "cli/tensorflow/evaluator.h"
#include "cli/tensorflow/jobs.h"
#include "cli/tensorflow/trained_model.h"

static stw_status *evaluate(const stw_trained_model *model, stw_evaluator *evaluator) {
    STW_TRY(
        stw_evaluator_open(model->engine, &model->flags->model, NULL, model->classes, evaluator));
    STW_TRY(stw_trained_model_check_data(model, &evaluator->pipeline));
    STW_TRY(stw_evaluator_run(evaluator, model->session, false, &(bool){false}));
    stw_evaluation_print(evaluator);
    return NULL;
}

stw_status *stw_cli_run_evaluation(const stw_inference_flags *flags) {
    stw_trained_model model;
    stw_evaluator evaluator = {0};
    stw_status *status = stw_trained_model_open(flags, &model);
    if (!status) status = evaluate(&model, &evaluator);
    stw_evaluator_close(&evaluator);
    return stw_trained_model_close(&model, status);
}
