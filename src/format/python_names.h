/* Recognises the entries that the Python packages and the command store beside the program's
 * tensors, on any rank. docs/run-directory.md describes them. */
#ifndef STW_FORMAT_PYTHON_NAMES_H
#define STW_FORMAT_PYTHON_NAMES_H

#include <stdbool.h>
#include <string.h>

/* The global random generators are saved whether or not the program seeds and uses them, so they
 * may differ between runs that are otherwise equal. */
static inline bool stw_is_global_generator(const char *name) {
    return strstr(name, "steward/generators/") != NULL;
}

/* The variable in which the command keeps the state of an exported dataset's iterator. */
#define STW_ITERATOR_KEY "steward/iterator/.ATTRIBUTES/VARIABLE_VALUE"

/* The iterator's state may differ too, since how much it has prefetched depends on timing. */
static inline bool stw_differs_in_equal_runs(const char *name) {
    return stw_is_global_generator(name) || strcmp(name, STW_ITERATOR_KEY) == 0;
}

static inline bool stw_is_python_bookkeeping(const char *name) {
    const char *last = strrchr(name, '/');
    return stw_is_global_generator(name) || strstr(name, "steward/gradients/") ||
           (last && strcmp(last, "/.values.json") == 0);
}

#endif
