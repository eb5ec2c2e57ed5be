/* An engine's graph, written for TensorBoard and other tools. Without a graph these do nothing. */
#ifndef STW_SESSION_GRAPH_EXPORT_H
#define STW_SESSION_GRAPH_EXPORT_H

#include <steward/saver.h>

#include "summary/event_logs.h"

/* Logs the graph, and the meta graph unless `saver` is NULL. */
STW_MUST_USE stw_status *stw_log_graph(stw_event_writer *writer, stw_engine *engine,
                                       stw_saver *saver);

/* The same for each writer that `logs` has opened itself. */
STW_MUST_USE stw_status *stw_log_graph_to_all(stw_event_logs *logs, stw_engine *engine,
                                              stw_saver *saver);

/* Writes graph.pb into `directory`. No resume needs the file, so a failure is only a warning. */
void stw_write_graph(const stw_engine *engine, const char *directory);

#endif
