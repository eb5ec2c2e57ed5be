#include "support/loops.h"

#include "support/test.h"

stw_loop_options loop_options(int64_t last_step) {
    static _Thread_local stw_safety safety;
    safety = (stw_safety)STW_SAFETY_INIT;
    safety.save_retry_secs = 0;
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.safety = &safety;
    options.logdir = "run";
    options.last_step = last_step;
    options.save_steps = 1;
    return options;
}

double saved_number(int64_t step, const char *name) {
    stw_bundle *bundle;
    stw_tensor *tensor;
    assert_ok(stw_bundle_open(text("run/model.ckpt-%d", (int)step), &bundle));
    assert_ok(stw_bundle_read(bundle, name, &tensor));
    double number = stw_tensor_number(tensor, 0);
    stw_tensor_destroy(tensor);
    stw_bundle_close(bundle);
    return number;
}

void retry_step(stw_loop *loop) {
    stw_loop_fail(loop, stw_status_format(STW_ABORTED, "again"));
}
