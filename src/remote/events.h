/* Event files in object storage. An object cannot grow, so a file is uploaded as segments of whole
 * records, and only the last segment is ever sent again. TensorBoard takes each segment for an
 * event file, and reads them in order. One thread at a time may use these functions. */
#ifndef STW_REMOTE_EVENTS_H
#define STW_REMOTE_EVENTS_H

#include "remote/cache.h"
#include "remote/layout.h"

typedef enum stw_events_wanted {
    STW_NO_EVENTS,
    STW_LATEST_EVENTS, /* enough to compare a resume's losses, and to name the next file */
    STW_ALL_EVENTS,
} stw_events_wanted;

/* Downloads event files among the sorted `objects` into the run directory, with their segments
 * joined. */
STW_MUST_USE stw_status *stw_events_download(stw_store *store, stw_cache *cache,
                                             const stw_objects *objects, stw_events_wanted wanted);

/* How far each file has been sent. It starts as {0}. */
typedef struct stw_event_uploads {
    STW_ARRAY(struct stw_event_upload) files;
} stw_event_uploads;

/* Records that the event files now in the cache were downloaded, and so need no upload. */
STW_MUST_USE stw_status *stw_events_start(stw_event_uploads *self, const stw_cache *cache);

/* Writes the segments that have changed into the new directory `outbox`, if there are any. */
STW_MUST_USE stw_status *stw_events_stage(stw_event_uploads *self, const stw_cache *cache,
                                          stw_launch launch, const char *outbox, bool *out_has_any);

/* Records that the staged segments are now in the store. */
void stw_events_mark_sent(stw_event_uploads *self);

void stw_events_free(stw_event_uploads *self);

#endif
