#include "format/checkpoint_name.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define FIVE_DIGITS "[0-9][0-9][0-9][0-9][0-9]"

size_t stw_checkpoint_name_length(const char *file) {
    const char *suffix = strrchr(file, '.');
    if (!suffix) return 0;
    bool is_ours = strcmp(suffix, ".index") == 0 || strcmp(suffix, ".meta") == 0 ||
                   fnmatch(".data-" FIVE_DIGITS "-of-" FIVE_DIGITS, suffix, 0) == 0;
    return is_ours ? (size_t)(suffix - file) : 0;
}

bool stw_is_index_file(const char *file) {
    return strcmp(file + stw_checkpoint_name_length(file), ".index") == 0;
}

/* The "-500" at the end of a name, or else its final NUL. */
static const char *step_suffix(const char *name) {
    const char *dash = strrchr(name, '-');
    size_t digits = dash ? strspn(dash + 1, "0123456789") : 0;
    return digits > 0 && digits <= 18 && !dash[1 + digits] ? dash : name + strlen(name);
}

int64_t stw_checkpoint_name_step(const char *name) {
    const char *suffix = step_suffix(name);
    return *suffix ? strtoll(suffix + 1, NULL, 10) : -1;
}

bool stw_checkpoint_names_match(const char *a, const char *b) {
    size_t length = (size_t)(step_suffix(a) - a);
    return length == (size_t)(step_suffix(b) - b) && memcmp(a, b, length) == 0;
}
