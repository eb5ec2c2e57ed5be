/* One input's class names and their indices. For one thread at a time. */
#ifndef STW_DATA_CLASSES_H
#define STW_DATA_CLASSES_H

#include "base/map.h"
#include "data/array.h"

#define STW_MAX_CLASSES 100000

/* Starts as zeros. */
typedef struct stw_classes {
    stw_names names; /* by index; in the order they were met, until they are sorted */
    stw_map indices; /* from a name to an int32_t */
    bool listed;     /* the user gave the names */
} stw_classes;

/* Fixes the classes to these, in this order, unless `count` is 0. */
STW_MUST_USE stw_status *stw_classes_list(stw_classes *classes, const char *const *names,
                                          size_t count);

/* Adds the name's index to `indices`, an array of int32, as the value of `row`. */
STW_MUST_USE stw_status *stw_classes_add_row(stw_classes *classes, const char *name,
                                             stw_missing missing, int64_t row, stw_array *indices);

/* Turns an array of strings into one of indices. */
STW_MUST_USE stw_status *stw_classes_encode(stw_classes *classes, stw_missing missing,
                                            stw_array *array);

/* `order` has an entry for each class. Drops the classes whose entry is 0, sorts the rest by name,
 * and replaces their entries with their new indices. No names may be added afterwards. */
STW_MUST_USE stw_status *stw_classes_sort(stw_classes *classes, int32_t *order);

void stw_classes_free(stw_classes *classes);

#endif
