#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

char *stw_format(const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return length < 0 ? NULL : text;
}

stw_status *stw_copy_text(const char *text, char **out) {
    *out = text ? strdup(text) : NULL;
    return text && !*out ? stw_out_of_memory() : NULL;
}

void stw_prefer_huge_pages(void *memory, size_t size) {
    size_t head = -(uintptr_t)memory % STW_HUGE_PAGE_SIZE;
    size_t pages = size > head ? (size - head) / STW_HUGE_PAGE_SIZE : 0;
    if (pages > 0) (void)madvise((char *)memory + head, pages * STW_HUGE_PAGE_SIZE, MADV_HUGEPAGE);
}

static stw_status *enlarge(void *items_pointer, size_t *capacity, size_t count, size_t extra,
                           size_t item_size, bool zeroes) {
    if (extra > SIZE_MAX / 2 - count) return stw_out_of_memory();
    size_t wanted = count + extra > 2 * *capacity ? count + extra : 2 * *capacity;

    char *items; /* copied as bytes, since the pointer's own type is not known here */
    memcpy(&items, items_pointer, sizeof items);
    items = reallocarray(items, wanted, item_size);
    if (!items) return stw_out_of_memory();
    if (zeroes) memset(items + *capacity * item_size, 0, (wanted - *capacity) * item_size);
    memcpy(items_pointer, &items, sizeof items);
    *capacity = wanted;
    return NULL;
}

stw_status *stw_grow(void *items_pointer, size_t *capacity, size_t count, size_t extra,
                     size_t item_size) {
    return enlarge(items_pointer, capacity, count, extra, item_size, true);
}

stw_status *stw_buffer_reserve(stw_buffer *buffer, size_t extra) {
    if (buffer->items && extra <= buffer->capacity - buffer->count) return NULL;
    return enlarge(&buffer->items, &buffer->capacity, buffer->count, extra ? extra : 1, 1, false);
}

stw_status *stw_buffer_append(stw_buffer *buffer, const void *data, size_t size) {
    if (size == 0) return NULL;
    STW_TRY(stw_buffer_reserve(buffer, size));
    memcpy(buffer->items + buffer->count, data, size);
    buffer->count += size;
    return NULL;
}

void stw_buffer_free(stw_buffer *buffer) {
    free(buffer->items);
    *buffer = (stw_buffer){0};
}

stw_status *stw_names_add(stw_names *names, const char *name) {
    STW_TRY(STW_RESERVE(names, 1));
    STW_TRY(stw_copy_text(name, &names->items[names->count]));
    names->count++;
    return NULL;
}

bool stw_names_contain(const stw_names *names, const char *name) {
    for (size_t i = 0; i < names->count; i++)
        if (strcmp(names->items[i], name) == 0) return true;
    return false;
}

void stw_names_remove(stw_names *names, const char *name) {
    for (size_t i = 0; i < names->count; i++) {
        if (strcmp(names->items[i], name) != 0) continue;
        free(names->items[i]);
        names->count--;
        memmove(&names->items[i], &names->items[i + 1], (names->count - i) * sizeof(char *));
        return;
    }
}

void stw_names_free(stw_names *names) {
    for (size_t i = 0; i < names->count; i++) free(names->items[i]);
    free(names->items);
    *names = (stw_names){0};
}

stw_status *stw_names_join(const stw_names *names, char **out) {
    stw_buffer text = {0};
    stw_status *status = NULL;
    for (size_t i = 0; !status && i < names->count; i++) {
        if (i > 0) status = stw_buffer_append(&text, ", ", 2);
        if (!status) status = stw_buffer_append(&text, names->items[i], strlen(names->items[i]));
    }
    if (!status) status = stw_buffer_append(&text, "", 1);
    if (status) stw_buffer_free(&text);
    *out = (char *)text.items;
    return status;
}
