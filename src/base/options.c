#include "base/options.h"

#include <string.h>

stw_status *stw_read_options(void *options, const void *given, size_t size) {
    if (!given) return NULL;
    size_t given_size = *(const size_t *)given;
    if (given_size < sizeof given_size || given_size > size)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "a struct claims %zu bytes where Steward " STW_VERSION
                                 " knows %zu: start it from its _INIT macro or _init function, "
                                 "and use a library at least as new as the headers",
                                 given_size, size);
    memcpy(options, given, given_size);
    *(size_t *)options = size;
    return NULL;
}

void stw_write_defaults(void *options, size_t size, const void *defaults, size_t defaults_size) {
    if (size < sizeof size) return;
    memset(options, 0, size);
    memcpy(options, defaults, size < defaults_size ? size : defaults_size);
    *(size_t *)options = size;
}
