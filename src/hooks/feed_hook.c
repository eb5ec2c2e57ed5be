/* The feed hook: lets a callback add feeds to every run. */
#include <stdlib.h>

#include "hooks/stock.h"

typedef struct {
    stw_status *(*fn)(void *user, stw_run *request);
    void *user;
} feed_hook;

static stw_status *before_run(void *user, stw_context *context, stw_run *request) {
    (void)context;
    const feed_hook *self = user;
    return self->fn(self->user, request);
}

stw_status *stw_feed_hook(stw_status *(*fn)(void *user, stw_run *request), void *user,
                          stw_hook **out) {
    static const stw_hook_vtable vtable = {
        .struct_size = sizeof vtable,
        .before_run = before_run,
        .destroy = free,
    };
    *out = NULL;
    if (!fn) return stw_status_format(STW_INVALID_ARGUMENT, "the feed hook needs a function");
    feed_hook *self = malloc(sizeof *self);
    if (self) *self = (feed_hook){fn, user};
    return stw_stock_hook(&vtable, self, NULL, out);
}
