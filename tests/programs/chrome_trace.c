/* chrome_trace RUN_METADATA_FILE [dataflow] [memory] prints the trace. */
#include <stdio.h>
#include <string.h>

#include "base/fs.h"
#include "summary/trace.h"

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    bool dataflow = false;
    bool memory = false;
    for (int i = 2; i < argc; i++) {
        dataflow |= strcmp(argv[i], "dataflow") == 0;
        memory |= strcmp(argv[i], "memory") == 0;
    }
    stw_buffer metadata = {0};
    stw_buffer trace = {0};
    stw_status *status = stw_fs_read(argv[1], INT32_MAX, &metadata);
    if (!status)
        status = stw_chrome_trace(metadata.items, metadata.count, dataflow, memory, &trace);
    bool failed = status || fwrite(trace.items, 1, trace.count, stdout) != trace.count;
    stw_status_warn(status);
    stw_buffer_free(&metadata);
    stw_buffer_free(&trace);
    return failed;
}
