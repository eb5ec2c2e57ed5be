/* Structs that start with their size, so that programs built against older headers still work. */
#ifndef STW_BASE_OPTIONS_H
#define STW_BASE_OPTIONS_H

#include "base/status.h"

/* Copies `given`, which may be NULL, over the defaults that `options` holds. */
#define STW_READ_OPTIONS(options, given) stw_read_options((options), (given), sizeof *(options))

STW_SHARED STW_MUST_USE stw_status *stw_read_options(void *options, const void *given, size_t size);

/* Defines the function `<type>_init` from the struct's init macro. */
#define STW_DEFINE_INIT(type, ...)                                                                 \
    void type##_init(type *options, size_t size) { /* NOLINT(bugprone-macro-parentheses) */        \
        const type defaults = __VA_ARGS__;                                                         \
        stw_write_defaults(options, size, &defaults, sizeof defaults);                             \
    }

STW_SHARED void stw_write_defaults(void *options, size_t size, const void *defaults,
                                   size_t defaults_size);

/* Whether an optional name or path is neither NULL nor empty. */
static inline bool stw_is_given(const char *text) {
    return text && *text;
}

#endif
