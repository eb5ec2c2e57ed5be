/* Text encodings and messages, for the readers. All thread-safe. */
#ifndef STW_DATA_TEXT_H
#define STW_DATA_TEXT_H

#include <steward/tensor.h>

#include "base/memory.h"

#define stw_bad_data(...) stw_status_format(STW_INVALID_ARGUMENT, __VA_ARGS__)

/* Adds `text`, which is in an encoding of iconv's such as "UTF-16", as UTF-8. */
STW_MUST_USE stw_status *stw_append_utf8(stw_buffer *buffer, const char *encoding, stw_bytes text);

/* A part of a message: short, and without control characters. Starts as zeros. */
typedef struct stw_phrase {
    char text[512];
} stw_phrase;

/* `text` in quotes, cut if it is long. */
stw_phrase stw_quote(const char *text);

/* Adds a quoted name to a list with commas, which ends in "..." once it is full. */
void stw_list_name(stw_phrase *list, const char *name);

bool stw_starts_with(stw_bytes bytes, const char *prefix);

/* Ignores case. */
bool stw_ends_with(const char *text, const char *suffix);

#endif
