/* The final ops hook: executes one run when training ends. */
#include "hooks/stock.h"

static stw_status *end(void *run, stw_context *context) {
    return stw_session_run(stw_context_session(context), run);
}

stw_status *stw_final_ops_hook(stw_run *run, stw_hook **out) {
    static const stw_hook_vtable vtable = {.struct_size = sizeof vtable, .end = end};
    return stw_stock_hook(&vtable, run, NULL, out);
}
