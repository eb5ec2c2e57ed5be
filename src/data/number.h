/* Checks and converts numbers between types. Elements need no alignment. All thread-safe. */
#ifndef STW_DATA_NUMBER_H
#define STW_DATA_NUMBER_H

#include <steward/tensor.h>

typedef struct stw_encoding {
    stw_dtype dtype;
    bool big_endian;
} stw_encoding;

typedef struct stw_number_text {
    char text[80];
} stw_number_text;

/* Whether the functions below take this type: bool, the integers, and floats of 16 to 64 bits. */
bool stw_number_supported(stw_dtype dtype);

bool stw_number_is_integer(stw_dtype dtype);

/* Returns the index of the first value that the type `to` cannot hold, or `count` if all fit. A
 * value must be finite and in range, and for an integer type whole. Rounding to a float is allowed.
 */
size_t stw_number_find_misfit(stw_encoding from, const void *values, size_t count, stw_dtype to);

/* Converts values that fit `to`; NaN may also be converted to a float type. Floats round to the
 * nearest, and ties to even. */
void stw_number_convert(stw_encoding from, const void *values, size_t count, stw_dtype to,
                        void *out);

bool stw_number_is_nan(stw_encoding from, const void *value);

/* NaN has many bit patterns. This gives each the same one, so that equal data hashes equally. */
void stw_number_unify_nans(stw_dtype dtype, void *values, size_t count);

/* Returns the largest N such that the type holds every whole number from 0 to N. */
uint64_t stw_number_largest_count(stw_dtype dtype);

/* Formats one value, such as "2.5". */
stw_number_text stw_number_describe(stw_encoding from, const void *value);

/* Describes a type's values, such as "a whole number from 0 to 255 (uint8)". */
stw_number_text stw_number_expected(stw_dtype dtype);

#endif
