/* Errors. NULL is success; anything else has a code and a message, and one owner.
 * A status never changes, so any thread may read it, and it may be handed to another thread. */
#ifndef STEWARD_STATUS_H
#define STEWARD_STATUS_H

#include <steward/api.h>

STW_BEGIN_DECLS

/* TensorFlow's codes, and one of Steward's own. */
typedef enum stw_code {
    STW_OK = 0,
    STW_CANCELLED = 1,
    STW_UNKNOWN = 2,
    STW_INVALID_ARGUMENT = 3,
    STW_DEADLINE_EXCEEDED = 4,
    STW_NOT_FOUND = 5,
    STW_ALREADY_EXISTS = 6,
    STW_PERMISSION_DENIED = 7,
    STW_RESOURCE_EXHAUSTED = 8,
    STW_FAILED_PRECONDITION = 9,
    STW_ABORTED = 10,      /* a session recovers from this */
    STW_OUT_OF_RANGE = 11, /* the end of the input */
    STW_UNIMPLEMENTED = 12,
    STW_INTERNAL = 13,
    STW_UNAVAILABLE = 14, /* a session recovers from this */
    STW_DATA_LOSS = 15,
    STW_UNAUTHENTICATED = 16,
    STW_PREEMPTED = 17, /* stopped by a signal or stw_preempt(); run the program again */
} stw_code;

/* A set of codes is a uint32_t of these bits. */
#define STW_CODE_BIT(code) (UINT32_C(1) << (code))

typedef struct stw_status stw_status;

/* Returns a new status that the caller owns, or NULL for STW_OK. It copies `message`. Without
 * memory it returns STW_RESOURCE_EXHAUSTED, so an error never turns into success. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_status_create(stw_code code, const char *message);

/* stw_status_create() with a printf format. The caller owns the result. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_status_format(stw_code code, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));

/* Takes `status`, and returns it with "context: " before its message. NULL stays NULL.
 * Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_status_annotate(stw_status *status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Takes both, returns the first that is an error, and frees the other. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_status_first(stw_status *first, stw_status *second);

/* Returns a copy that the caller owns. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_status_clone(const stw_status *status);

/* STW_OK for NULL. Thread-safe. */
STW_API stw_code stw_status_code(const stw_status *status);

/* Lends the message until the status is freed; "" for NULL. Thread-safe. */
STW_API const char *stw_status_message(const stw_status *status);

/* Takes and frees `status`. Any thread may. */
STW_API void stw_status_free(stw_status *status);

/* A static string such as "DATA_LOSS". Thread-safe. */
STW_API const char *stw_code_name(stw_code code);

/* Returns from the calling function if `call` fails. */
#define STW_TRY(call)                                                                              \
    do {                                                                                           \
        stw_status *stw_try_status = (call);                                                       \
        if (stw_try_status) return stw_try_status;                                                 \
    } while (0)

STW_END_DECLS

#endif
