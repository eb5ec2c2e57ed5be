/* The event files of a directory. TensorBoard reads them in the order of their names. */
#ifndef STW_SUMMARY_EVENT_FILE_H
#define STW_SUMMARY_EVENT_FILE_H

#include "base/fs.h"

/* Creates a file that sorts after the others, with its version event. A failure leaves none. */
STW_MUST_USE stw_status *stw_event_file_create(const char *directory, const char *suffix,
                                               stw_file **out, uint64_t *out_size);

/* Takes `file` and `outcome`, and removes the file. Returns the first error. */
STW_MUST_USE stw_status *stw_event_file_discard(stw_file *file, stw_status *outcome);

/* Atomically replaces a file with a synced copy of its first `kept` bytes, followed by `tail`. */
STW_MUST_USE stw_status *stw_event_file_rewrite(const char *path, uint64_t kept,
                                                const stw_buffer *tail);

#endif
