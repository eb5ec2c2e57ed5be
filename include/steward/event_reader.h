/* Reads event files, Steward's or TensorFlow's, even while they are being written. */
#ifndef STEWARD_EVENT_READER_H
#define STEWARD_EVENT_READER_H

#include <steward/event_writer.h>

STW_BEGIN_DECLS

typedef enum stw_event_kind {
    STW_EVENT_OTHER = 0,
    STW_EVENT_VERSION = 1,
    STW_EVENT_GRAPH = 2,
    STW_EVENT_META_GRAPH = 3,
    STW_EVENT_SUMMARY = 4,
    STW_EVENT_SESSION_LOG = 5,
    STW_EVENT_RUN_METADATA = 6,
} stw_event_kind;

typedef enum stw_value_kind {
    STW_VALUE_OTHER = 0,
    STW_VALUE_SCALAR = 1,
    STW_VALUE_HISTOGRAM = 2,
    STW_VALUE_IMAGE = 3,
    STW_VALUE_AUDIO = 4,
    STW_VALUE_TEXT = 5,
    STW_VALUE_HPARAMS = 6,
    STW_VALUE_TENSOR = 7, /* for another plugin, or for none that this file names */
} stw_value_kind;

typedef struct stw_summary_value {
    const char *tag;
    stw_value_kind kind;
    bool has_metadata;
    double scalar; /* NaN unless the value is one number */
} stw_summary_value;

/* A field that the kind does not have is 0, or "" for a string. */
typedef struct stw_event {
    stw_event_kind kind;
    int64_t step;
    double wall_time; /* seconds since 1970 */
    stw_session_log session_log;
    const char *checkpoint_path;
    const char *tag;   /* of run metadata */
    stw_bytes payload; /* the version's text, or a GraphDef, MetaGraphDef, Summary or RunMetadata */
    size_t value_count;
    const stw_summary_value *values; /* [value_count] */
} stw_event;

/* ---- The events of one file. A reader is for one thread at a time. ---- */

typedef struct stw_event_reader stw_event_reader;

/* Returns whether TensorBoard treats `path` as an event file, which depends only on its name.
 * Thread-safe. */
STW_API bool stw_is_event_file(const char *path);

/* Opens the event file at `path`. The caller owns the reader. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_event_reader_open(const char *path, stw_event_reader **out);

/* Takes and frees the reader. */
STW_API void stw_event_reader_destroy(stw_event_reader *reader);

/* Lends the next event until the next call, or gives NULL at the end of the file. A truncated or
 * corrupt record is STW_DATA_LOSS. After the end or an incomplete last record, a later call sees
 * what was appended since. */
STW_API STW_MUST_USE stw_status *stw_event_reader_next(stw_event_reader *reader,
                                                       const stw_event **out);

/* Returns true if the last call failed at an incomplete last record, such as a kill, a power cut or
 * an active writer leaves. Returns false for damage that hides later events. */
STW_API bool stw_event_reader_torn(const stw_event_reader *reader);

/* ---- The scalar curves of a directory. They never change, so any thread may read them. ---- */

typedef struct stw_point {
    int64_t step;
    double wall_time;
    double value;
} stw_point;

typedef struct stw_curve {
    const char *tag;
    size_t count;            /* at least 1 */
    const stw_point *points; /* [count], in the order written; NULL from stw_curves_summarize() */
    stw_point last;
    int64_t min_step, max_step;
    double min_value, max_value; /* NaN only if every value is */
} stw_curve;

typedef struct stw_curves stw_curves;

/* Reads the event files of `logdir`, but not of its subdirectories, as TensorBoard does: in the
 * order of their names, each up to its first bad record, and without the points that a later
 * STW_SESSION_START discards. `logdir` may also be one event file. The caller owns the result.
 * Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_curves_read(const char *logdir, stw_curves **out);

/* As stw_curves_read(), but keeps no points, so its memory does not grow with their number.
 * Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_curves_summarize(const char *logdir, stw_curves **out);

/* `point` is lent for the call. */
typedef void stw_point_fn(void *user, const stw_point *point);

/* Calls `visit` with each of the `count` points of one of the curves, in the order written. Points
 * that were not kept are read again, and the call fails if their files have lost any.
 * Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_curves_visit(const stw_curves *curves, const stw_curve *curve,
                                                  stw_point_fn *visit, void *user);

/* Takes and frees the curves, once no other thread uses them. */
STW_API void stw_curves_destroy(stw_curves *curves);

/* These lend what they return for as long as `curves` lives, and give NULL for a curve that is not
 * there. Curves are sorted by tag. */
STW_API size_t stw_curves_count(const stw_curves *curves);
STW_API const stw_curve *stw_curves_get(const stw_curves *curves, size_t index);
STW_API const stw_curve *stw_curves_find(const stw_curves *curves, const char *tag);

/* Lends the first damage that hid the rest of a file, or gives NULL. An incomplete last record does
 * not count as damage. */
STW_API const stw_status *stw_curves_damage(const stw_curves *curves);

STW_END_DECLS

#endif
