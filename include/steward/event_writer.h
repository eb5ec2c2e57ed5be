/* Writes event files for TensorBoard.
 *
 * Every call except stw_event_writer_finish() is thread-safe, and copies what it is given. Events
 * keep their order and get the current time. Tags are UTF-8, and not empty. Events wait in a buffer
 * of 1 MiB, and a call that finds it full waits for the disk.
 *
 * A write that fails is reported once, by the next call, which adds nothing. The events that were
 * waiting are lost, and later ones go to a new file. A writer that a supervised run opens, or is
 * given, behaves differently while that run lasts: it returns no file errors, but logs a warning,
 * keeps the events and retries. */
#ifndef STEWARD_EVENT_WRITER_H
#define STEWARD_EVENT_WRITER_H

#include <steward/tensor.h>

STW_BEGIN_DECLS

typedef struct stw_event_writer stw_event_writer;

typedef enum stw_session_log {
    STW_SESSION_START = 1, /* TensorBoard drops the earlier points at and after its step */
    STW_SESSION_STOP = 2,
    STW_SESSION_CHECKPOINT = 3,
} stw_session_log;

typedef struct stw_event_writer_options {
    size_t struct_size;
    double flush_secs;           /* no event waits longer than this to reach the file */
    const char *filename_suffix; /* if set, the file is created before the first event */
} stw_event_writer_options;

typedef enum stw_hparam_kind {
    STW_HPARAM_NUMBER = 0,
    STW_HPARAM_STRING = 1,
    STW_HPARAM_BOOL = 2,
} stw_hparam_kind;

typedef struct stw_hparam {
    const char *name;
    stw_hparam_kind kind;
    double number;      /* a number, or a boolean as 0 or 1 */
    const char *string; /* UTF-8 */
} stw_hparam;

#define STW_EVENT_WRITER_OPTIONS_INIT STW_INIT(stw_event_writer_options, .flush_secs = 2)

/* Fills the caller's `options`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_event_writer_options_init(stw_event_writer_options *options, size_t size);

/* Creates `logdir` if need be. The caller owns the writer. Its file appears with the first event,
 * never replaces another, and sorts after those that are there. */
STW_API STW_MUST_USE stw_status *stw_event_writer_create(const char *logdir,
                                                         const stw_event_writer_options *options,
                                                         stw_event_writer **out);

/* Takes the writer, closes it and frees it, once no other thread uses it. */
STW_API STW_MUST_USE stw_status *stw_event_writer_finish(stw_event_writer *writer);

/* Adds a point to a curve, as a float32. It allocates nothing, and leaves the writing to another
 * thread. */
STW_API STW_MUST_USE stw_status *stw_event_writer_scalar(stw_event_writer *writer, const char *tag,
                                                         double value, int64_t step);

/* Adds the histogram of a tensor of any real type, in 30 buckets of equal width. NaN and infinite
 * values are left out. */
STW_API STW_MUST_USE stw_status *stw_event_writer_histogram(stw_event_writer *writer,
                                                            const char *tag,
                                                            const stw_tensor *values, int64_t step);

/* Adds a picture: [height, width] or [height, width, 1, 3 or 4] for grey, RGB or RGBA, of up to
 * 65535 a side and 64 Mi pixels. It is uint8, or floating-point and then clipped to 0..1. */
STW_API STW_MUST_USE stw_status *stw_event_writer_image(stw_event_writer *writer, const char *tag,
                                                        const stw_tensor *image, int64_t step);

/* Adds text, which TensorBoard shows as Markdown. Bytes that are not UTF-8 become '?'. */
STW_API STW_MUST_USE stw_status *stw_event_writer_text(stw_event_writer *writer, const char *tag,
                                                       const char *text, int64_t step);

/* Adds the run's row to the HParams dashboard, with its scalars as the metrics. Give all of the
 * hyperparameters in one call: TensorBoard keeps only the first set of a directory. */
STW_API STW_MUST_USE stw_status *stw_event_writer_hparams(stw_event_writer *writer,
                                                          const stw_hparam *hparams, size_t count);

/* Adds a Summary message, as a graph's summary op gives it. A tag keeps its metadata only the
 * first time in each file. */
STW_API STW_MUST_USE stw_status *
stw_event_writer_summary(stw_event_writer *writer, const void *summary, size_t size, int64_t step);

/* Adds a GraphDef message. */
STW_API STW_MUST_USE stw_status *stw_event_writer_graph(stw_event_writer *writer, const void *graph,
                                                        size_t size, int64_t step);

/* Adds a MetaGraphDef message. */
STW_API STW_MUST_USE stw_status *stw_event_writer_meta_graph(stw_event_writer *writer,
                                                             const void *meta_graph, size_t size,
                                                             int64_t step);

/* Adds a RunMetadata message, under a tag that this writer has not used yet. */
STW_API STW_MUST_USE stw_status *stw_event_writer_run_metadata(stw_event_writer *writer,
                                                               const char *tag,
                                                               const void *metadata, size_t size,
                                                               int64_t step);

/* Adds a SessionLog event, which marks a start, a stop or a checkpoint. `checkpoint_path` may be
 * NULL. */
STW_API STW_MUST_USE stw_status *stw_event_writer_session_log(stw_event_writer *writer,
                                                              stw_session_log status,
                                                              const char *checkpoint_path,
                                                              int64_t step);

/* Hands every event so far to the operating system, so that readers see it and it survives a
 * kill. */
STW_API STW_MUST_USE stw_status *stw_event_writer_flush(stw_event_writer *writer);

/* Flushes, and waits until the events would survive a power cut. Other threads go on adding
 * events meanwhile. */
STW_API STW_MUST_USE stw_status *stw_event_writer_sync(stw_event_writer *writer);

/* Syncs and closes the file. Later events are dropped with a warning, until a reopen. */
STW_API STW_MUST_USE stw_status *stw_event_writer_close(stw_event_writer *writer);

/* Continues in a new file after a close. Does nothing to an open writer. */
STW_API STW_MUST_USE stw_status *stw_event_writer_reopen(stw_event_writer *writer);

STW_END_DECLS

#endif
