/* Recognises file formats that Steward does not read, to give a useful error. */
#ifndef STW_DATA_OTHER_FORMATS_H
#define STW_DATA_OTHER_FORMATS_H

#include "data/text.h"

/* Fails if the file is in a well-known format that Steward does not read, and says what to do.
 * Thread-safe. */
STW_MUST_USE stw_status *stw_refuse_other_formats(stw_bytes file);

#endif
