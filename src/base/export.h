#ifndef STW_BASE_EXPORT_H
#define STW_BASE_EXPORT_H

#include <steward/api.h>

/* Exported for libsteward_tensorflow, which is released with this library. Not for programs. */
#define STW_SHARED STW_API

#endif
