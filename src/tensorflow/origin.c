/* The weights that a SavedModel starts with. */
#include "tensorflow/model.h"

stw_status *stw_tf_origin_error(const stw_tf_model *model, stw_status *status) {
    if (stw_status_code(status) != STW_DATA_LOSS) return status;
    stw_status *error = stw_status_format(
        STW_FAILED_PRECONDITION, "the model '%s' is damaged, so copy or export it again: %s",
        model->origin.directory, stw_status_message(status));
    stw_status_free(status);
    return error;
}

/* A meta graph may have outlived the SavedModel that it was exported from. */
stw_status *stw_tf_origin_bundle(stw_tf_model *model, const stw_bundle **out) {
    stw_tf_origin *origin = &model->origin;
    stw_status *status = NULL;
    if (origin->bundle && !origin->opened)
        status = stw_bundle_open(origin->bundle, &origin->opened);
    *out = origin->opened;
    if (stw_tf_file_collection(model, STW_TF_ORIGIN))
        status = stw_status_ignore(status, STW_CODE_BIT(STW_NOT_FOUND));
    return stw_tf_origin_error(model, status);
}
