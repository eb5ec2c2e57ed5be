/* The names of layers and variables, and paths of them such as "base/dense_3".
 *
 * Keras and TensorFlow add numbers to keep names apart. Those depend on what else the process has
 * built, so two exports of one model differ in them. */
#ifndef STW_TENSORFLOW_KERAS_NAMES_H
#define STW_TENSORFLOW_KERAS_NAMES_H

#include <stdbool.h>
#include <stddef.h>

/* Returns the length of a name without its numeric suffixes: 5 for "dense_3". */
size_t stw_keras_stem_length(const char *name, size_t length);

/* Whether two names or paths differ only in their numbers. */
bool stw_keras_are_alike(const char *a, const char *b);

const char *stw_keras_last_name(const char *path);

/* The path without its first name. */
const char *stw_keras_next_name(const char *path);

/* What follows `name` if the path starts with it, or else NULL. */
const char *stw_keras_path_after(const char *path, const char *name);

/* These compare whole names, not characters. Two paths overlap if they are equal, or one ends in
 * the other. */
bool stw_keras_ends_in(const char *path, const char *end);
bool stw_keras_paths_overlap(const char *a, const char *b);

/* Whether the layers `a` and `b` were created in another order than their counterparts, as far as
 * their numbers tell. */
bool stw_keras_orders_differ(const char *a, const char *b, const char *other_a,
                             const char *other_b);

#endif
