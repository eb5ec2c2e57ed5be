/* A run says what one call of a session feeds, fetches and executes, and holds its results.
 *
 * Build it once and run it many times: its names are looked up once. A name is a tensor ("loss:0",
 * or "loss" for an op with one output), a variable, or a SavedModel's "signature/key".
 *
 * The calls that build a run cannot fail: the run remembers its first error, and stw_session_run()
 * returns it. They copy names, and accept the NULL of a failed stw_run_create(). One thread at a
 * time uses a run. */
#ifndef STEWARD_RUN_H
#define STEWARD_RUN_H

#include <steward/tensor.h>

STW_BEGIN_DECLS

typedef struct stw_run stw_run;

typedef enum stw_trace_level {
    STW_TRACE_NONE = 0,
    STW_TRACE_SOFTWARE = 1,
    STW_TRACE_HARDWARE = 2,
    STW_TRACE_FULL = 3,
} stw_trace_level;

typedef struct stw_run_options {
    size_t struct_size;
    stw_trace_level trace_level;
    int64_t timeout_ms; /* 0 for none */
    int inter_op_thread_pool;
    bool output_partition_graphs;
    bool report_tensor_allocations_upon_oom;
    const void *serialized; /* a RunOptions message for the rest, such as debug watches */
    size_t serialized_size;
} stw_run_options;

#define STW_RUN_OPTIONS_INIT STW_INIT_EMPTY(stw_run_options)

/* Fills the caller's `options`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_run_options_init(stw_run_options *options, size_t size);

/* Returns an empty run that the caller owns, or NULL without memory. Thread-safe. */
STW_API stw_run *stw_run_create(void);

/* Takes and frees the run, with its results. */
STW_API void stw_run_destroy(stw_run *run);

/* Empties the run. Adding the same names in the same order again costs no lookup. */
STW_API void stw_run_clear(stw_run *run);

/* Feeds `value`, replacing an earlier feed of that name. The tensor is borrowed until it is
 * replaced or the run is cleared or destroyed, and its contents may change between runs. */
STW_API void stw_run_feed(stw_run *run, const char *name, const stw_tensor *value);

/* Sets a variable to `value`, which is borrowed like a feed. */
STW_API void stw_run_assign(stw_run *run, const char *variable, const stw_tensor *value);

/* Executes an op, or a whole signature, for its effects. */
STW_API void stw_run_target(stw_run *run, const char *name);

/* Asks for a tensor's value. */
STW_API void stw_run_fetch(stw_run *run, const char *name);

/* Asks for a variable's value once the rest of the run is done. A plain fetch in the same run as an
 * update may see the value from before or after it. */
STW_API void stw_run_fetch_last(stw_run *run, const char *variable);

/* Asks for a tensor only if the run feeds every placeholder that it needs. */
STW_API void stw_run_fetch_if_fed(stw_run *run, const char *name);

/* Asks for a tensor only if the run computes it anyway. */
STW_API void stw_run_fetch_if_computed(stw_run *run, const char *name);

/* Copies `options`, but borrows their `serialized` bytes for as long as they are set. */
STW_API void stw_run_set_options(stw_run *run, const stw_run_options *options);

/* Lends the value that was fetched under `name` until the next run or clear; NULL if none was.
 * Spell it as in the fetch: here "loss" is not "loss:0". */
STW_API const stw_tensor *stw_run_result(const stw_run *run, const char *name);

/* The first element of that result as a double; NaN if there is none. */
STW_API double stw_run_number(const stw_run *run, const char *name);

/* Lends the RunMetadata message of a traced run until the next run or clear; NULL if none. */
STW_API const void *stw_run_metadata(const stw_run *run, size_t *out_size);

/* Lends the feeds, targets and fetches in the order that they were added; NULL past the end. */
STW_API const char *stw_run_name(const stw_run *run, size_t index);

/* Returns whether a recovery took the global step back before the last run, which therefore applied
 * its feeds to an earlier state. stw_session_step() avoids that problem. */
STW_API bool stw_run_rewound(const stw_run *run);

STW_END_DECLS

#endif
