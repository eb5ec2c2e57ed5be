#include "summary/utf8.h"

#include "base/options.h"

/* The bytes in the character at `text`, which is not ASCII, or 0 if it is malformed. */
static size_t character_size(const unsigned char *text) {
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (text[0] < 0xc0 || text[0] >= 0xf8) return 0;
    size_t size = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    uint32_t code = text[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= least[size] && code <= 0x10ffff && !surrogate ? size : 0;
}

static size_t valid_length(const char *text) {
    const unsigned char *bytes = (const unsigned char *)text;
    size_t length = 0;
    while (bytes[length]) {
        size_t size = bytes[length] < 0x80 ? 1 : character_size(bytes + length);
        if (size == 0) break;
        length += size;
    }
    return length;
}

stw_status *stw_utf8_check(const char *what, const char *text) {
    if (!text) return NULL;
    size_t length = valid_length(text);
    if (!text[length]) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "%s has the byte 0x%02x after '%.*s', and TensorBoard needs UTF-8",
                             what, (unsigned char)text[length], (int)length, text);
}

stw_status *stw_utf8_check_name(const char *what, const char *name) {
    if (stw_is_given(name)) return stw_utf8_check(what, name);
    return stw_status_format(STW_INVALID_ARGUMENT, "%s is empty, and TensorBoard needs one", what);
}

void stw_utf8_repair(char *text) {
    while (*(text += valid_length(text))) *text = '?';
}
