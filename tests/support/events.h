/* A directory's event files as one line of text. What these return lasts until the test ends. */
#ifndef STW_TEST_EVENTS_H
#define STW_TEST_EVENTS_H

#include <steward/event_reader.h>

/* Such as "version graph meta_graph START@1 c=1@1 run_metadata:step_2@2 | version STOP@0", with
 * a bar between files. A value that is no scalar reads "histogram:weights@3", a graph shows its
 * step unless that is 0, and a file that stops early ends in "torn" or "damaged". */
const char *events_in(const char *directory);

/* The same without the scalars' values: "c@1". */
const char *event_tags_in(const char *directory);

/* The payload of the first event of this kind, such as STW_EVENT_GRAPH. There must be one. */
stw_bytes event_payload(const char *directory, stw_event_kind kind);

/* The path of an event file by its place in the order, or NULL past the last. */
const char *event_file(const char *directory, size_t index);

/* How many points the curve has; 0 if there is no such curve. */
size_t count_points(const char *directory, const char *tag);

#endif
