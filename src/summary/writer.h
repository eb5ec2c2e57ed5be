/* The event writer's internal interface, beyond <steward/event_writer.h>. Thread-safe. */
#ifndef STW_SUMMARY_WRITER_H
#define STW_SUMMARY_WRITER_H

#include <steward/event_writer.h>

#include "base/path.h"
#include "event.pb-c.h"
#include "summary.pb-c.h"

/* ---- Supervision ---- */

/* Creates a supervised writer, which keeps its events and retries after a file error, instead of
 * returning the error. `marker`, unless NULL, is as in stw_event_writer_set_marker(). */
STW_MUST_USE stw_status *stw_event_writer_create_supervised(const char *logdir,
                                                            const stw_path *marker,
                                                            stw_event_writer **out);

/* Supervises a program's own writer, until each call is matched by a release. A release flushes. */
STW_SHARED void stw_event_writer_supervise(stw_event_writer *writer);
void stw_event_writer_release(stw_event_writer *writer);

/* From now on the writer touches files only while the path `marker` exists, and otherwise drops its
 * events. */
void stw_event_writer_set_marker(stw_event_writer *writer, const stw_path *marker);

/* An absolute path, lent for the writer's life. */
const char *stw_event_writer_directory(const stw_event_writer *writer);

/* Whether `name` is the name of the writer's latest file. */
bool stw_event_writer_has_file(stw_event_writer *writer, const char *name);

/* ---- Messages that are built and checked already ---- */

/* Refuses run metadata under a tag that the writer has used. */
STW_MUST_USE stw_status *stw_event_writer_add_event(stw_event_writer *writer, Stw__Event *event,
                                                    int64_t step);

/* Leaves out a tag's metadata if the current file already has it. */
STW_MUST_USE stw_status *stw_event_writer_add_summary(stw_event_writer *writer,
                                                      const Stw__Summary *summary, int64_t step);

/* Whether the current file has metadata for `tag`. */
bool stw_event_writer_has_metadata(stw_event_writer *writer, const char *tag);

#endif
