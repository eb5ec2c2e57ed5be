/* What every Steward header shares.
 *
 * Conventions, unless a function says otherwise:
 * - A call that can fail returns a status that the caller owns, or NULL on success.
 * - Arguments are borrowed for the length of the call. Outputs come last, and are NULL after a
 *   failure. Destroying NULL does nothing.
 * - Options and vtables start with their size, so that they can grow. Start from the _INIT macro,
 *   or from a binding call the _init function with the size of your own declaration. NULL options
 *   mean the defaults.
 */
#ifndef STEWARD_API_H
#define STEWARD_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STW_VERSION "0.2.0"

#define STW_API __attribute__((visibility("default")))
#define STW_MUST_USE __attribute__((warn_unused_result))

#ifdef __cplusplus
#define STW_BEGIN_DECLS extern "C" {
#define STW_END_DECLS }
#else
#define STW_BEGIN_DECLS
#define STW_END_DECLS
#endif

/* What the _INIT macros are made of. C++17 cannot name fields, so it calls the _init function. */
#ifdef __cplusplus
#define STW_INIT(type, ...)                                                                        \
    ([] {                                                                                          \
        type stw_defaults;                                                                         \
        type##_init(&stw_defaults, sizeof stw_defaults);                                           \
        return stw_defaults;                                                                       \
    }())
#else
#define STW_INIT(type, ...)                                                                        \
    { .struct_size = sizeof(type), __VA_ARGS__ }
#endif
#define STW_INIT_EMPTY(type) STW_INIT(type, )

/* A numeric option that was not set. */
#define STW_DEFAULT (-1)

/* For an option that names an op or a tensor: use none, where NULL would pick the default. */
#define STW_NONE ""

/* A timeout, in seconds, that never runs out. */
#define STW_FOREVER 1e300

#endif
