#include "base/status.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <steward/log.h>

struct stw_status {
    stw_code code;
    bool is_nan;
    char *message;
    stw_refused_save refused_save;
};

static char out_of_memory_message[] = "out of memory";
static stw_status out_of_memory = {STW_RESOURCE_EXHAUSTED, .message = out_of_memory_message};

stw_status *stw_out_of_memory(void) {
    return &out_of_memory;
}

static stw_rewrite_fn *_Atomic rewrite;

void stw_status_rewrite_with(stw_rewrite_fn *fn) {
    rewrite = fn;
}

bool stw_query_has_secret(const char *query, size_t length) {
    static const char *const names[] = {
        "sig=", "ignature=", "key=", "Key=", "secret=", "token=", "password="};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (memmem(query, length, names[i], strlen(names[i]))) return true;
    return false;
}

/* Masks the credentials and secret queries of URLs, so that an error which refuses such a URL does
 * not leak them into a log. It also matches a URL mistyped with one slash. */
static void hide_secrets(char *message) {
    for (char *url = message; (url = strstr(url, ":/"));) {
        url += strspn(url, ":/");
        size_t length = strcspn(url, "' ");
        char *at = memrchr(url, '@', length), *query = memchr(url, '?', length);
        if (query && stw_query_has_secret(query, length - (size_t)(query - url)))
            memset(query + 1, '*', length - (size_t)(query + 1 - url));
        if (at && url[strcspn(url, ":/@")] == ':') memset(url, '*', (size_t)(at - url));
    }
}

static bool format_message(char **out, const char *format, va_list arguments) {
    if (vasprintf(out, format, arguments) < 0) return false;
    stw_rewrite_fn *fn = rewrite;
    char *shown = fn ? fn(*out) : NULL;
    if (shown) free(*out), *out = shown;
    hide_secrets(*out);
    return true;
}

static stw_status *format_status(stw_code code, const char *format, va_list arguments) {
    stw_status *status = calloc(1, sizeof *status);
    if (!status || !format_message(&status->message, format, arguments)) {
        free(status);
        return &out_of_memory;
    }
    status->code = code == STW_OK ? STW_UNKNOWN : code;
    return status;
}

stw_status *stw_status_format(stw_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    stw_status *status = format_status(code, format, arguments);
    va_end(arguments);
    return status;
}

stw_status *stw_status_create(stw_code code, const char *message) {
    return code == STW_OK ? NULL : stw_status_format(code, "%s", message ? message : "");
}

/* Without memory for the context, the cause alone is the more useful error. */
static stw_status *add_context(stw_status *status, const char *format, va_list arguments) {
    char *context = NULL;
    if (status == &out_of_memory || !format_message(&context, format, arguments)) return status;
    char *message = NULL;
    if (asprintf(&message, "%s: %s", context, status->message) >= 0) {
        free(status->message);
        status->message = message;
    }
    free(context);
    return status;
}

stw_status *stw_status_annotate(stw_status *status, const char *format, ...) {
    if (!status) return NULL;
    va_list arguments;
    va_start(arguments, format);
    status = add_context(status, format, arguments);
    va_end(arguments);
    return status;
}

static stw_code code_of_errno(int error) {
    switch (error) {
    case ENOENT: return STW_NOT_FOUND;
    case EEXIST: return STW_ALREADY_EXISTS;
    case EACCES:
    case EPERM:
    case EROFS: return STW_PERMISSION_DENIED;
    case EAGAIN:
    case EDQUOT:
    case EFBIG:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case ENOSPC: return STW_RESOURCE_EXHAUSTED;
    case EISDIR:
    case ENOTDIR:
    case ENOTEMPTY: return STW_FAILED_PRECONDITION;
    case EINVAL:
    case ENAMETOOLONG: return STW_INVALID_ARGUMENT;
    case ENOSYS:
    case ENOTSUP: return STW_UNIMPLEMENTED;
    default: return STW_UNKNOWN;
    }
}

stw_status *stw_status_from_errno(int error, const char *format, ...) {
    char cause[128];
    stw_status *status =
        stw_status_format(code_of_errno(error), "%s", strerror_r(error, cause, sizeof cause));
    va_list arguments;
    va_start(arguments, format);
    status = add_context(status, format, arguments);
    va_end(arguments);
    return status;
}

bool stw_status_has_errno(const stw_status *status, int error) {
    char cause[128];
    return status && strstr(status->message, strerror_r(error, cause, sizeof cause));
}

void stw_status_omit(stw_status *status, const char *text) {
    size_t length = strlen(text);
    for (char *at; status && length > 0 && (at = strstr(status->message, text));)
        memmove(at, at + length, strlen(at + length) + 1);
}

stw_status *stw_status_first(stw_status *first, stw_status *second) {
    if (!first) return second;
    stw_status_free(second);
    return first;
}

stw_status *stw_status_clone(const stw_status *status) {
    if (!status) return NULL;
    stw_status *clone = stw_status_create(status->code, status->message);
    if (clone == &out_of_memory) return clone;
    clone->is_nan = status->is_nan;
    clone->refused_save = status->refused_save;
    return clone;
}

stw_status *stw_nan_error(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    stw_status *cause = format_status(STW_FAILED_PRECONDITION, format, arguments);
    va_end(arguments);
    stw_status *status = stw_status_format(cause->code, "%s" STW_NAN_ADVICE, cause->message);
    if (cause == &out_of_memory || status == &out_of_memory) return stw_status_first(cause, status);
    stw_status_free(cause);
    status->is_nan = true;
    status->refused_save.step = -1;
    return status;
}

void stw_status_set_refused_save(stw_status *status, stw_refused_save save) {
    if (stw_status_is_nan(status)) status->refused_save = save;
}

stw_refused_save stw_status_refused_save(const stw_status *status) {
    return stw_status_is_nan(status) ? status->refused_save : (stw_refused_save){-1, -1};
}

bool stw_status_is_nan(const stw_status *status) {
    return status && status->is_nan;
}

bool stw_status_in(const stw_status *status, uint32_t codes) {
    return status && (unsigned)status->code < 32 && (codes & STW_CODE_BIT(status->code));
}

stw_status *stw_status_ignore(stw_status *status, uint32_t codes) {
    if (!stw_status_in(status, codes)) return status;
    stw_status_free(status);
    return NULL;
}

void stw_status_warn(stw_status *status) {
    if (status) stw_log(STW_LOG_WARNING, "%s", status->message);
    stw_status_free(status);
}

stw_code stw_status_code(const stw_status *status) {
    return status ? status->code : STW_OK;
}

const char *stw_status_message(const stw_status *status) {
    return status ? status->message : "";
}

void stw_status_free(stw_status *status) {
    if (!status || status == &out_of_memory) return;
    free(status->message);
    free(status);
}

const char *stw_code_name(stw_code code) {
    static const char *const names[] = {
        "OK",
        "CANCELLED",
        "UNKNOWN",
        "INVALID_ARGUMENT",
        "DEADLINE_EXCEEDED",
        "NOT_FOUND",
        "ALREADY_EXISTS",
        "PERMISSION_DENIED",
        "RESOURCE_EXHAUSTED",
        "FAILED_PRECONDITION",
        "ABORTED",
        "OUT_OF_RANGE",
        "UNIMPLEMENTED",
        "INTERNAL",
        "UNAVAILABLE",
        "DATA_LOSS",
        "UNAUTHENTICATED",
        "PREEMPTED",
    };
    return (size_t)code < sizeof names / sizeof *names ? names[code] : "UNKNOWN";
}
