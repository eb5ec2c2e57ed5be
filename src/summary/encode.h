/* Turns events into records, stamped with the current time. */
#ifndef STW_SUMMARY_ENCODE_H
#define STW_SUMMARY_ENCODE_H

#include "base/memory.h"
#include "event.pb-c.h"

STW_MUST_USE stw_status *stw_encode_event(Stw__Event *event, int64_t step, stw_buffer *out);

/* Allocates nothing if `out` has room. */
STW_MUST_USE stw_status *stw_encode_scalar(const char *tag, float value, int64_t step,
                                           stw_buffer *out);

/* Returns the total size of the whole records in the first `size` bytes of `records`. */
size_t stw_records_within(const stw_buffer *records, uint64_t size);

#endif
