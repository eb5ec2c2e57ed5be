/* Converts TensorFlow's step statistics to the Chrome trace format. */
#ifndef STW_SUMMARY_TRACE_H
#define STW_SUMMARY_TRACE_H

#include "base/memory.h"

/* Appends the timeline of a RunMetadata message to `out`, as JSON for Perfetto or chrome://tracing.
 * `show_dataflow` draws arrows from each op to those that use its outputs, and `show_memory` adds
 * the tensors' lifetimes and each allocator's total. Thread-safe. */
STW_MUST_USE stw_status *stw_chrome_trace(const void *run_metadata, size_t size, bool show_dataflow,
                                          bool show_memory, stw_buffer *out);

#endif
