/* Growing buffers, text encodings and messages, for the readers. All thread-safe. */
#ifndef STW_DATA_TEXT_H
#define STW_DATA_TEXT_H

#include <steward/tensor.h>

#define stw_bad_data(...) stw_status_format(STW_INVALID_ARGUMENT, __VA_ARGS__)
#define stw_no_memory() stw_status_format(STW_RESOURCE_EXHAUSTED, "there is not enough memory")

/* Starts as zeros. Its owner frees `data`. */
typedef struct stw_pile {
    char *data;
    size_t size, capacity;
} stw_pile;

/* Makes room for `extra` more bytes. */
STW_MUST_USE stw_status *stw_pile_reserve(stw_pile *pile, size_t extra);
STW_MUST_USE stw_status *stw_pile_add(stw_pile *pile, const void *data, size_t size);

/* Adds `text`, which is in an encoding of iconv's such as "UTF-16", as UTF-8. */
STW_MUST_USE stw_status *stw_pile_add_utf8(stw_pile *pile, const char *encoding, stw_bytes text);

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
