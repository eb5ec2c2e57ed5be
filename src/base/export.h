/* The mark for internal functions that Steward's other libraries call. */
#ifndef STW_BASE_EXPORT_H
#define STW_BASE_EXPORT_H

#include <steward/api.h>

/* Exported for libsteward_tensorflow and the command's data readers, which are released with this
 * library. Not for other programs. */
#define STW_SHARED STW_API

#endif
