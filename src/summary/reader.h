/* The event reader's internal interface, beyond <steward/event_reader.h>. */
#ifndef STW_SUMMARY_READER_H
#define STW_SUMMARY_READER_H

#include <steward/event_reader.h>

/* As stw_record_reader_seek(). */
bool stw_event_reader_seek(stw_event_reader *reader, uint64_t offset, size_t within);

#endif
