/* Adapts each callback of the core to a Python function with one argument and no result.
 * steward/_callbacks.py is the other side.
 *
 * A Python signal handler may raise just as a Python function begins, before any `try`. ctypes then
 * loses the exception, and returns garbage. The send() of a generator avoids that, because it
 * resumes inside its `try`. But send() takes only one argument, so the arguments are packed into a
 * struct. */
#include <steward/log.h>
#include <steward/loop.h>

typedef struct {
    const void *first;
    const void *second;
    int64_t number;
    int64_t other_number;
    stw_status *result;
    bool has_returned;
} arguments;

typedef void python_fn(arguments *);

/* Calls the Python function `index` of the array `user`. Callbacks that share one `user` have
 * different indices. */
static stw_status *call(void *user, size_t index, arguments given) {
    ((python_fn **)user)[index](&given);
    return given.has_returned ? given.result
                              : stw_status_format(STW_CANCELLED, "a callback was interrupted");
}

STW_API stw_list_fn stw_python_list;
STW_API stw_prepare_fn stw_python_prepare;
STW_API stw_init_fn stw_python_init;
STW_API stw_restore_fn stw_python_restore;
STW_API stw_copy_out_fn stw_python_copy_out;
STW_API stw_copy_in_fn stw_python_copy_in;
STW_API stw_read_fn stw_python_read;
STW_API stw_log_fn stw_python_log;
STW_API stw_status *stw_python_rollback(void *user, stw_session *session, int64_t step,
                                        int attempt);
STW_API stw_status *stw_python_all_gather(void *user, const void *mine, void *all, size_t size);
STW_API void stw_python_hang(void *user, int64_t step);

/* A device's `queue` is the `user` of its `open`, which gives the `user` of its other callbacks. */
STW_API stw_status *stw_python_device_open(const stw_device *device, void **out);
STW_API void stw_python_device_close(void *user);
STW_API stw_status *stw_python_device_pin(void *user, void *host, size_t size);
STW_API void stw_python_device_unpin(void *user, void *host);
STW_API stw_status *stw_python_device_copy_out(void *user, void *buffer, size_t offset, void *host,
                                               size_t size);
STW_API stw_status *stw_python_device_copy_in(void *user, void *buffer, size_t offset,
                                              const void *host, size_t size);
STW_API stw_status *stw_python_device_wait_for_program(void *user);
STW_API stw_status *stw_python_device_make_program_wait(void *user);
STW_API stw_status *stw_python_device_record_fence(void *user, void **out);
STW_API stw_status *stw_python_device_await_fence(void *user, void *fence);

stw_status *stw_python_list(void *user, stw_listing *listing) {
    return call(user, 0, (arguments){.first = listing});
}

stw_status *stw_python_prepare(void *user, const stw_tensor_info *stored, size_t count) {
    return call(user, 1, (arguments){stored, .number = (int64_t)count});
}

stw_status *stw_python_init(void *user, const char *name) {
    return call(user, 0, (arguments){.first = name});
}

stw_status *stw_python_restore(void *user, int64_t step, bool is_new_run) {
    return call(user, 0, (arguments){.number = step, is_new_run});
}

stw_status *stw_python_copy_out(void *user, void *host, size_t size) {
    return call(user, 0, (arguments){host, .number = (int64_t)size});
}

stw_status *stw_python_copy_in(void *user, const void *host, size_t size) {
    return call(user, 1, (arguments){host, .number = (int64_t)size});
}

stw_status *stw_python_read(void *user, const stw_bundle *bundle, int64_t step) {
    return call(user, 0, (arguments){bundle, .number = step});
}

void stw_python_log(void *user, stw_log_level level, const char *message) {
    stw_status_free(call(user, 0, (arguments){message, .number = level}));
}

stw_status *stw_python_all_gather(void *user, const void *mine, void *all, size_t size) {
    return call(user, 0, (arguments){mine, all, .number = (int64_t)size});
}

stw_status *stw_python_rollback(void *user, stw_session *session, int64_t step, int attempt) {
    (void)session;
    return call(user, 0, (arguments){.number = step, attempt});
}

void stw_python_hang(void *user, int64_t step) {
    stw_status_free(call(user, 1, (arguments){.number = step}));
}

/* ---- A device ---- */

enum { PIN, UNPIN, COPY_OUT, COPY_IN, WAIT_FOR_PROGRAM, MAKE_PROGRAM_WAIT, RECORD, AWAIT };

/* Only one thread at a time may run a generator, so the writer thread awaits fences through a
 * generator of its own. */
enum { AWAIT_ON_WRITER = AWAIT + 1 };
static _Thread_local bool records_fences;

stw_status *stw_python_device_open(const stw_device *device, void **out) {
    return call(device->queue, 0, (arguments){(void *)out, .number = device->index});
}

/* Python frees the copier with the loop's callbacks. */
void stw_python_device_close(void *user) {
    (void)user;
}

stw_status *stw_python_device_pin(void *user, void *host, size_t size) {
    return call(user, PIN, (arguments){host, .number = (int64_t)size});
}

void stw_python_device_unpin(void *user, void *host) {
    stw_status_free(call(user, UNPIN, (arguments){.first = host}));
}

stw_status *stw_python_device_copy_out(void *user, void *buffer, size_t offset, void *host,
                                       size_t size) {
    return call(user, COPY_OUT,
                (arguments){buffer, host, .number = (int64_t)offset, (int64_t)size});
}

stw_status *stw_python_device_copy_in(void *user, void *buffer, size_t offset, const void *host,
                                      size_t size) {
    return call(user, COPY_IN, (arguments){buffer, host, .number = (int64_t)offset, (int64_t)size});
}

stw_status *stw_python_device_wait_for_program(void *user) {
    return call(user, WAIT_FOR_PROGRAM, (arguments){0});
}

stw_status *stw_python_device_make_program_wait(void *user) {
    return call(user, MAKE_PROGRAM_WAIT, (arguments){0});
}

stw_status *stw_python_device_record_fence(void *user, void **out) {
    records_fences = true;
    return call(user, RECORD, (arguments){.first = (void *)out});
}

stw_status *stw_python_device_await_fence(void *user, void *fence) {
    return call(user, records_fences ? AWAIT : AWAIT_ON_WRITER, (arguments){.first = fence});
}
