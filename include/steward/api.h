/* What every Steward header shares.
 *
 * Conventions, unless a function says otherwise:
 * - A call that can fail returns a status that the caller owns, or NULL on success.
 * - Arguments are borrowed for the length of the call. Outputs come last, and are NULL after a
 *   failure. Destroying NULL does nothing.
 * - Options and vtables start with their size, so that they can grow. Start from the _INIT macro,
 *   or from a binding call the _init function with the size of your own declaration. NULL options
 *   mean the defaults.
 *
 * The comments use four words for ownership:
 * - A call that "takes" an object becomes its owner. The caller must not use or free it afterwards.
 * - A call that "borrows" an object keeps a pointer to it for the time that is stated. The caller
 *   keeps the object alive until then, and still owns it.
 * - A call that "lends" an object returns a pointer that the caller must not free.
 * - A call that "gives" a value returns it through an output parameter.
 *
 * A call is "thread-safe" if any number of threads may make it at once. Where a function states no
 * thread rule, the rule of its type, section or header applies.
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

/* The _INIT macros expand to this. C++17 has no designated initializers, so there it calls the
 * _init function. */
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
