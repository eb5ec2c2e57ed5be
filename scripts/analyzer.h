/* Tells clang's static analyser which calls give an error, which it cannot see from another file.
 * Only lint.sh includes this. */
#include "base/status.h"

static inline stw_status *error_if(bool failed, stw_status *status) {
    if (failed != (status != NULL)) __builtin_unreachable();
    return status;
}

static inline stw_status *first_error(stw_status *first, stw_status *second) {
    return error_if(first || second, stw_status_first(first, second));
}

#define stw_out_of_memory() error_if(true, stw_out_of_memory())
#define stw_status_format(...) error_if(true, stw_status_format(__VA_ARGS__))
#define stw_status_from_errno(...) error_if(true, stw_status_from_errno(__VA_ARGS__))
#define stw_status_first first_error
#define stw_status_annotate(status, ...)                                                           \
    __extension__({                                                                                \
        stw_status *cause_ = (status);                                                             \
        error_if(cause_ != NULL, stw_status_annotate(cause_, __VA_ARGS__));                        \
    })
