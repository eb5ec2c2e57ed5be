/* The progress hook: shows the progress line. */
#include <stdlib.h>

#include "hooks/stock.h"

static stw_status *begin(void *user, stw_context *context) {
    stw_progress *self = user;
    STW_TRY(stw_progress_init(self, self->last_step, self->every_secs));
    return stw_engine_require_step(context->engine, "the progress hook");
}

static stw_status *after_create_session(void *progress, stw_context *context) {
    ((stw_progress *)progress)->details = context->life->progress_details;
    stw_progress_restart(progress, context->life->step, &context->life->losses);
    return NULL;
}

/* Shown in `at_rest`, so that the last line comes before whatever the program prints after its
 * loop. */
static stw_status *at_rest(void *progress, stw_context *context) {
    const stw_lifecycle *life = context->life;
    stw_progress_show_if_due(progress, life->step, &life->losses, stw_lifecycle_is_stopping(life));
    return NULL;
}

static stw_status *after_close(void *progress, stw_context *context) {
    (void)context;
    stw_progress_finish(progress);
    return NULL;
}

stw_status *stw_progress_hook(int64_t last_step, double every_secs, stw_hook **out) {
    static const stw_hook_vtable vtable = {
        .struct_size = sizeof vtable,
        .begin = begin,
        .after_create_session = after_create_session,
        .at_rest = at_rest,
        .after_close = after_close,
        .destroy = free,
    };
    stw_progress *self = malloc(sizeof *self);
    return stw_stock_hook(&vtable, self,
                          self ? stw_progress_init(self, last_step, every_secs) : NULL, out);
}
