#include "summary/utf8.h"

#include "base/options.h"
#include "base/utf8.h"

stw_status *stw_utf8_check(const char *what, const char *text) {
    if (!text) return NULL;
    size_t length = stw_utf8_span(text);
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
    while (*(text += stw_utf8_span(text))) *text = '?';
}
