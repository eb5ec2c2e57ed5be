/* The one test of what is UTF-8. glibc's decoders accept numbers above U+10FFFF, and Jansson's
 * allocates, so it is slower and fails in the same way without memory. */
#ifndef STW_BASE_UTF8_H
#define STW_BASE_UTF8_H

#include <stddef.h>
#include <stdint.h>

/* Reads the first character of `size` bytes, at least one. Returns its size, or 0 if malformed. */
static inline size_t stw_utf8_decode(const char *text, size_t size, uint32_t *out_code) {
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    uint32_t code = *out_code = (unsigned char)text[0];
    if (code < 0x80) return 1;
    size_t length = code >= 0xf0 ? 4 : code >= 0xe0 ? 3 : 2;
    if (code < 0xc0 || code >= 0xf8 || length > size) return 0;
    code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    *out_code = code;
    if (code >= 0xd800 && code <= 0xdfff) return 0; /* a surrogate */
    return code >= least[length] && code <= 0x10ffff ? length : 0;
}

/* How many bytes of `text` come before its end, or before the first that is not UTF-8. */
static inline size_t stw_utf8_span(const char *text) {
    size_t span = 0, length;
    uint32_t code;
    /* No character runs past the final zero, which is malformed within one. */
    while (text[span] && (length = stw_utf8_decode(text + span, SIZE_MAX, &code))) span += length;
    return span;
}

#endif
