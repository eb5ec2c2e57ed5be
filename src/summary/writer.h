/* What the library itself asks of an event writer. Thread-safe. */
#ifndef STW_SUMMARY_WRITER_H
#define STW_SUMMARY_WRITER_H

#include <steward/event_writer.h>

#include "base/path.h"
#include "event.pb-c.h"
#include "summary.pb-c.h"

/* ---- A supervised writer keeps its events and retries, where another returns a file error. ----
 */

/* Makes one. `marker`, unless NULL, is as in stw_event_writer_require(). */
STW_MUST_USE stw_status *stw_event_writer_create_supervised(const char *logdir,
                                                            const stw_path *marker,
                                                            stw_event_writer **out);

/* Makes a program's writer one, until as many releases. A release flushes. */
STW_SHARED void stw_event_writer_supervise(stw_event_writer *writer);
void stw_event_writer_release(stw_event_writer *writer);

/* From now on it touches files only while `marker` exists, and otherwise drops its events. */
void stw_event_writer_require(stw_event_writer *writer, const stw_path *marker);

/* An absolute path, lent for the writer's life. */
const char *stw_event_writer_directory(const stw_event_writer *writer);

/* Whether `name` is that of its latest file. */
bool stw_event_writer_has_file(stw_event_writer *writer, const char *name);

/* ---- Messages that are built and checked already ---- */

/* Refuses run metadata under a tag that the writer has used. */
STW_MUST_USE stw_status *stw_event_writer_add_event(stw_event_writer *writer, Stw__Event *event,
                                                    int64_t step);

/* Leaves out the metadata of tags that the current file has described. */
STW_MUST_USE stw_status *stw_event_writer_add_summary(stw_event_writer *writer,
                                                      const Stw__Summary *summary, int64_t step);

/* Whether the current file has metadata for `tag`. */
bool stw_event_writer_describes(stw_event_writer *writer, const char *tag);

#endif
