/* Growable arrays, byte buffers and lists of names. Each starts as {0}. */
#ifndef STW_BASE_MEMORY_H
#define STW_BASE_MEMORY_H

#include <steward/tensor.h>

#include "base/status.h"

/* NOLINTNEXTLINE(bugprone-sizeof-expression): an array may hold pointers */
#define STW_COUNT(array) (sizeof(array) / sizeof *(array))

/* Returns text from malloc(), or NULL. */
STW_SHARED char *stw_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Copies `text`, which may be NULL, with malloc(). */
STW_SHARED STW_MUST_USE stw_status *stw_copy_text(const char *text, char **out);

enum { STW_HUGE_PAGE_SIZE = 2 << 20 };

/* Asks for huge pages for memory that has not been touched yet, to save page faults. Only a
 * hint. */
STW_SHARED void stw_prefer_huge_pages(void *memory, size_t size);

#define STW_ARRAY(type)                                                                            \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

/* Makes room in a STW_ARRAY for `extra` more items. New room is zeroed. */
#define STW_RESERVE(array, extra)                                                                  \
    stw_reserve(&(array)->items, &(array)->capacity, (array)->count, (extra),                      \
                sizeof *(array)->items) /* NOLINT(bugprone-sizeof-expression) */

STW_SHARED STW_MUST_USE stw_status *stw_grow(void *items_pointer, size_t *capacity, size_t count,
                                             size_t extra, size_t item_size);

STW_MUST_USE static inline stw_status *stw_reserve(void *items_pointer, size_t *capacity,
                                                   size_t count, size_t extra, size_t item_size) {
    if (extra <= *capacity - count) return NULL;
    return stw_grow(items_pointer, capacity, count, extra, item_size);
}

typedef STW_ARRAY(uint8_t) stw_buffer;

/* Leaves the new room untouched, so that it costs no memory until it is used. */
STW_SHARED STW_MUST_USE stw_status *stw_buffer_reserve(stw_buffer *buffer, size_t extra);
STW_SHARED STW_MUST_USE stw_status *stw_buffer_append(stw_buffer *buffer, const void *data,
                                                      size_t size);
STW_SHARED void stw_buffer_free(stw_buffer *buffer);

static inline stw_bytes stw_buffer_bytes(const stw_buffer *buffer) {
    return (stw_bytes){(const char *)buffer->items, buffer->count};
}

/* Owns its strings. */
typedef STW_ARRAY(char *) stw_names;

STW_SHARED STW_MUST_USE stw_status *stw_names_add(stw_names *names, const char *name);
STW_SHARED bool stw_names_contain(const stw_names *names, const char *name);
STW_SHARED void stw_names_remove(stw_names *names, const char *name);
STW_SHARED void stw_names_free(stw_names *names);

/* Gives "a, b, c", from malloc(). */
STW_SHARED STW_MUST_USE stw_status *stw_names_join(const stw_names *names, char **out);

#endif
