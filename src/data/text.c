#include "data/text.h"

#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "data/room.h"

enum { QUOTE_LIMIT = 60 };

stw_status *stw_append_utf8(stw_buffer *buffer, const char *encoding, stw_bytes text) {
    size_t room = text.size + text.size / 2; /* UTF-16 grows the most: two bytes to three */
    STW_TRY(stw_data_check_room(text.size));
    STW_TRY(stw_buffer_reserve(buffer, room));
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return stw_status_format(STW_UNIMPLEMENTED, "this system cannot convert %s", encoding);
    char *in = (char *)text.data, *out = (char *)buffer->items + buffer->count;
    size_t result = iconv(converter, &in, &text.size, &out, &room);
    (void)iconv_close(converter);
    if (result == (size_t)-1) return stw_bad_data("the text is not valid %s", encoding);
    buffer->count = (size_t)(out - (char *)buffer->items);
    return NULL;
}

stw_phrase stw_quote(const char *text) {
    size_t size = strnlen(text, QUOTE_LIMIT);
    while (size > 0 && (text[size] & 0xc0) == 0x80) size--; /* keep characters whole */
    stw_phrase out;
    (void)snprintf(out.text, sizeof out.text, "'%.*s%s'", (int)size, text, text[size] ? "..." : "");
    for (char *c = out.text; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f) *c = ' ';
    return out;
}

void stw_list_name(stw_phrase *list, const char *name) {
    if (stw_ends_with(list->text, "...")) return;
    size_t used = strlen(list->text), room = sizeof list->text - used;
    (void)snprintf(list->text + used, room, "%s%.*s", used ? ", " : "", QUOTE_LIMIT + 5,
                   room < 2 * QUOTE_LIMIT ? "..." : stw_quote(name).text);
}

bool stw_starts_with(stw_bytes bytes, const char *prefix) {
    size_t size = strlen(prefix);
    return bytes.size >= size && memcmp(bytes.data, prefix, size) == 0;
}

bool stw_ends_with(const char *text, const char *suffix) {
    size_t size = strlen(text), suffix_size = strlen(suffix);
    return size >= suffix_size && strcasecmp(text + size - suffix_size, suffix) == 0;
}
