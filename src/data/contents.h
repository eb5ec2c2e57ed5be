/* The bytes of a data file. All thread-safe. */
#ifndef STW_DATA_CONTENTS_H
#define STW_DATA_CONTENTS_H

#include "base/memory.h"

/* Starts as zeros. */
typedef struct stw_contents {
    stw_bytes bytes;
    bool mapped; /* otherwise they are from malloc() */
} stw_contents;

/* Maps the file, or reads it into memory if it is small or if `may_map` is false. */
STW_MUST_USE stw_status *stw_contents_load(const char *path, bool may_map, stw_contents *out);

/* Frees the contents, and takes those of `buffer` in their place. */
void stw_contents_replace(stw_contents *contents, stw_buffer *buffer);

void stw_contents_free(stw_contents *contents);

#endif
