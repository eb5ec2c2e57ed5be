/* The event writer's way in for messages that are built and checked already. Thread-safe. */
#ifndef STW_SUMMARY_WRITER_H
#define STW_SUMMARY_WRITER_H

#include <steward/event_writer.h>

#include "event.pb-c.h"
#include "summary.pb-c.h"

/* Refuses run metadata under a tag that the writer has used. */
STW_MUST_USE stw_status *stw_event_writer_add_event(stw_event_writer *writer, Stw__Event *event,
                                                    int64_t step);

/* Leaves out the metadata of tags that the current file has described. */
STW_MUST_USE stw_status *stw_event_writer_add_summary(stw_event_writer *writer,
                                                      const Stw__Summary *summary, int64_t step);

/* Whether the current file has metadata for `tag`. */
bool stw_event_writer_describes(stw_event_writer *writer, const char *tag);

#endif
