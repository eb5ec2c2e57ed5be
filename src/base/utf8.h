/* Validates UTF-8. glibc's decoders accept code points above U+10FFFF. Jansson's allocates, so it
 * is slower, and a lack of memory looks like invalid text. */
#ifndef STW_BASE_UTF8_H
#define STW_BASE_UTF8_H

#include <stddef.h>
#include <stdint.h>

/* Decodes the first character of `text`, whose `size` is at least 1. Returns the character's length
 * in bytes, or 0 if it is malformed. */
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

/* Returns the length in bytes of the longest prefix of `text` that is valid UTF-8. */
static inline size_t stw_utf8_span(const char *text) {
    size_t span = 0, length;
    uint32_t code;
    /* SIZE_MAX is safe: the final NUL is no continuation byte, so decoding stops there. */
    while (text[span] && (length = stw_utf8_decode(text + span, SIZE_MAX, &code))) span += length;
    return span;
}

#endif
