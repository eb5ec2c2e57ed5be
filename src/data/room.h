/* Refuses data that would not fit in memory. Linux overcommits, and kills the process that touches
 * too much, so checking malloc() is not enough. */
#ifndef STW_DATA_ROOM_H
#define STW_DATA_ROOM_H

#include <stddef.h>

#include "base/status.h"

/* Call it before filling `bytes` of new memory. Cheap enough for every row. Thread-safe. */
STW_MUST_USE stw_status *stw_data_check_room(size_t bytes);

/* Takes `status`. If it is about memory, gives one that also says what to do. */
STW_MUST_USE stw_status *stw_data_advise_on_memory(stw_status *status);

#endif
