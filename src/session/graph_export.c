#include "session/graph_export.h"

#include <stdlib.h>

#include "base/check_mode.h"
#include "base/fs.h"
#include "session/engine.h"
#include "session/saver.h"

stw_status *stw_log_graph(stw_event_writer *writer, stw_engine *engine, stw_saver *saver) {
    if (!engine->vtable.graph) return NULL;
    void *graph;
    size_t size;
    STW_TRY(engine->vtable.graph(engine->self, &graph, &size));
    stw_status *status = stw_event_writer_graph(writer, graph, size, 0);
    free(graph);

    stw_buffer meta_graph = {0};
    if (!status && saver) status = stw_saver_meta_graph(saver, &meta_graph);
    if (!status && meta_graph.count > 0)
        status = stw_event_writer_meta_graph(writer, meta_graph.items, meta_graph.count, 0);
    stw_buffer_free(&meta_graph);
    return status;
}

stw_status *stw_log_graph_to_all(stw_event_logs *logs, stw_engine *engine, stw_saver *saver) {
    stw_event_log log;
    for (size_t i = 0; stw_event_logs_at(logs, i, &log); i++)
        if (log.is_ours) STW_TRY(stw_log_graph(log.writer, engine, saver));
    return NULL;
}

/* TensorFlow's C API gives no graph as text that can be parsed, so this is not graph.pbtxt. */
static stw_status *write_graph(const stw_engine *engine, const char *directory) {
    if (!engine->vtable.graph) return NULL;
    stw_path local, path;
    STW_TRY(stw_local_output_path(directory, &local));
    STW_TRY(stw_path_format(&path, "%s/graph.pb", local.text));
    void *graph;
    size_t size;
    STW_TRY(engine->vtable.graph(engine->self, &graph, &size));
    stw_status *status = stw_fs_replace_file(path.text, graph, size);
    free(graph);
    return status;
}

void stw_write_graph(const stw_engine *engine, const char *directory) {
    stw_status_warn(write_graph(engine, directory));
}
