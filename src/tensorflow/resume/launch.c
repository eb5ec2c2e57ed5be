/* Builds the record of this launch that goes into each checkpoint: the model's fingerprint and the
 * machine. */
#include "base/options.h"
#include "base/proto.h"
#include "session/session.h"
#include "tensorflow/resume/fingerprint.h"
#include "tensorflow/resume/resume.h"

STW_DEFINE_INIT(stw_resume_check, STW_RESUME_CHECK_INIT)

static stw_status *set_check(stw_tf_model *model, const stw_resume_check *check) {
    stw_tf_launch *launch = &model->launch;
    Stw__Fingerprint *fingerprint = NULL;
    if (stw_is_given(check->name)) {
        if (!(fingerprint = STW_TF_NEW(&model->pool, Stw__Fingerprint, 1)))
            return stw_out_of_memory();
        STW_TRY(stw_tf_origin_error(
            model, stw_tf_take_fingerprint(model, check, &model->pool, fingerprint)));
    }
    launch->accepted =
        STW_TF_TEXT(&model->pool, "%s", check->accept_model ? check->accept_model : "");
    if (!launch->accepted) return stw_out_of_memory();
    launch->fingerprint = fingerprint;
    launch->has_check = true;
    return NULL;
}

stw_status *stw_tensorflow_check_resumes(stw_engine *engine, const stw_resume_check *check) {
    stw_resume_check whole = STW_RESUME_CHECK_INIT;
    stw_tf_model *model;
    STW_TRY(STW_READ_OPTIONS(&whole, check));
    STW_TRY(stw_tf_model_of(engine, &model));
    STW_TRY(stw_engine_check_open(engine, "set the check of resumes"));
    pthread_mutex_lock(&model->mutex);
    stw_status *status = set_check(model, &whole);
    pthread_mutex_unlock(&model->mutex);
    return status;
}

/* Fills in the launch on first use. From then on it does not change. */
static stw_status *describe_launch(stw_tf_model *model) {
    stw_tf_launch *launch = &model->launch;
    if (launch->record.count > 0) return NULL;
    stw_resume_check usual = STW_RESUME_CHECK_INIT;
    if (!launch->has_check && stw_tf_has_signature(model, usual.name))
        STW_TRY(set_check(model, &usual));
    STW_TRY(stw_tf_describe_machine(launch->threads, &model->pool, &launch->machine));
    Stw__Provenance record = STW__PROVENANCE__INIT;
    record.machine = &launch->machine;
    record.fingerprint = launch->fingerprint;
    return stw_proto_pack(&record.base, &launch->record);
}

stw_status *stw_tf_record(void *self, stw_bytes *out) {
    stw_tf_model *model = self;
    pthread_mutex_lock(&model->mutex);
    stw_status *status = describe_launch(model);
    *out = stw_buffer_bytes(&model->launch.record);
    pthread_mutex_unlock(&model->mutex);
    return status;
}
