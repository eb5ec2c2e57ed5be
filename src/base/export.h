/* The mark for internal functions that Steward's other libraries and its command call. */
#ifndef STW_BASE_EXPORT_H
#define STW_BASE_EXPORT_H

#include <steward/api.h>

/* Exported for libsteward_tensorflow and the command, which are released with the library that has
 * the function. Not for other programs. */
#define STW_SHARED STW_API

#endif
