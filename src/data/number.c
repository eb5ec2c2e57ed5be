/* Values pass in blocks through a wide type that holds them exactly, so that each type needs one
 * loop in and one out, and the compiler can vectorise both. */
#include "data/number.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/dtype.h"

enum { BLOCK = 256 };

typedef struct {
    stw_dtype wide; /* STW_INT64, STW_UINT64, or STW_FLOAT64 for all the others */
    size_t count;
    union {
        double reals[BLOCK];
        int64_t signeds[BLOCK];
        uint64_t unsigneds[BLOCK];
    };
} block;

typedef struct {
    int64_t min; /* these two for integers */
    uint64_t max;
    double overflow; /* for floats: the least magnitude that rounds to infinity */
} range;

static const range ranges[] = {
    [STW_BOOL] = {.max = 1},
    [STW_UINT8] = {.max = UINT8_MAX},
    [STW_UINT16] = {.max = UINT16_MAX},
    [STW_UINT32] = {.max = UINT32_MAX},
    [STW_UINT64] = {.max = UINT64_MAX},
    [STW_INT8] = {.min = INT8_MIN, .max = INT8_MAX},
    [STW_INT16] = {.min = INT16_MIN, .max = INT16_MAX},
    [STW_INT32] = {.min = INT32_MIN, .max = INT32_MAX},
    [STW_INT64] = {.min = INT64_MIN, .max = INT64_MAX},
    [STW_FLOAT16] = {.overflow = 0x1.ffep15},
    [STW_BFLOAT16] = {.overflow = 0x1.ffp127},
    [STW_FLOAT32] = {.overflow = 0x1.ffffffp127},
    [STW_FLOAT64] = {.overflow = INFINITY},
};

bool stw_number_supported(stw_dtype dtype) {
    return (size_t)dtype < sizeof ranges / sizeof *ranges &&
           (ranges[dtype].max > 0 || ranges[dtype].overflow > 0);
}

bool stw_number_is_integer(stw_dtype dtype) {
    return ranges[dtype].max > 0;
}

static uint16_t to_16_bits(double value, int mantissa_bits, int least_exponent) {
    if (isnan(value)) return (uint16_t)(0x7fff >> (mantissa_bits - 1) << (mantissa_bits - 1));
    int exponent = value == 0 ? least_exponent : MAX(ilogb(value), least_exponent);
    /* The leading one of the mantissa, and any carry from rounding, add to the exponent. */
    int mantissa = (int)rint(ldexp(fabs(value), mantissa_bits - exponent));
    int magnitude = ((exponent - least_exponent) << mantissa_bits) + mantissa;
    return (uint16_t)(signbit(value) ? magnitude | 0x8000 : magnitude);
}

#define LOAD(type, widen)                                                                          \
    for (size_t i = 0; i < count; i++) {                                                           \
        type value;                                                                                \
        memcpy(&value, bytes + i * sizeof value, sizeof value);                                    \
        out->reals[i] = widen(value);                                                              \
    }                                                                                              \
    break

/* Loads a block of the values from index `first` on. */
static void load(stw_encoding from, const void *values, size_t first, size_t total, block *out) {
    size_t size = stw_dtype_size(from.dtype), count = MIN(total - first, BLOCK);
    const uint8_t *bytes = (const uint8_t *)values + first * size;
    uint8_t swapped[sizeof out->reals];
    if (from.big_endian) {
        for (size_t i = 0; i < count * size; i++) swapped[i] = bytes[i ^ (size - 1)];
        bytes = swapped;
    }
    out->count = count;
    out->wide = size == sizeof(double) ? from.dtype : STW_FLOAT64;
    switch (from.dtype) {
    case STW_BOOL: LOAD(uint8_t, (bool));
    case STW_UINT8: LOAD(uint8_t, (double));
    case STW_UINT16: LOAD(uint16_t, (double));
    case STW_UINT32: LOAD(uint32_t, (double));
    case STW_INT8: LOAD(int8_t, (double));
    case STW_INT16: LOAD(int16_t, (double));
    case STW_INT32: LOAD(int32_t, (double));
    case STW_FLOAT16: LOAD(uint16_t, stw_from_float16);
    case STW_BFLOAT16: LOAD(uint16_t, stw_from_bfloat16);
    case STW_FLOAT32: LOAD(float, (double));
    default: memcpy(out->reals, bytes, count * size);
    }
}

#define STORE_FROM(member, type, narrow)                                                           \
    for (size_t i = 0; i < count; i++) {                                                           \
        type value = narrow(in->member[i]);                                                        \
        memcpy(out + i * sizeof value, &value, sizeof value);                                      \
    }

#define STORE(type, narrow)                                                                        \
    if (in->wide == STW_FLOAT64) {                                                                 \
        STORE_FROM(reals, type, narrow)                                                            \
    } else if (in->wide == STW_INT64) {                                                            \
        STORE_FROM(signeds, type, narrow)                                                          \
    } else {                                                                                       \
        STORE_FROM(unsigneds, type, narrow)                                                        \
    }                                                                                              \
    break

#define TO_FLOAT16(value) to_16_bits((double)(value), 10, -14)
#define TO_BFLOAT16(value) to_16_bits((double)(value), 7, -126)

static void store(const block *in, stw_dtype to, uint8_t *restrict out) {
    size_t count = in->count;
    switch (to) {
    case STW_BOOL:
    case STW_UINT8: STORE(uint8_t, (uint8_t));
    case STW_UINT16: STORE(uint16_t, (uint16_t));
    case STW_UINT32: STORE(uint32_t, (uint32_t));
    case STW_UINT64: STORE(uint64_t, (uint64_t));
    case STW_INT8: STORE(int8_t, (int8_t));
    case STW_INT16: STORE(int16_t, (int16_t));
    case STW_INT32: STORE(int32_t, (int32_t));
    case STW_INT64: STORE(int64_t, (int64_t));
    case STW_FLOAT16: STORE(uint16_t, TO_FLOAT16);
    case STW_BFLOAT16: STORE(uint16_t, TO_BFLOAT16);
    case STW_FLOAT32: STORE(float, (float));
    default: STORE(double, (double));
    }
}

static double real_at(const block *in, size_t i) {
    if (in->wide == STW_FLOAT64) return in->reals[i];
    return in->wide == STW_INT64 ? (double)in->signeds[i] : (double)in->unsigneds[i];
}

static bool fits(const block *in, size_t i, const range *to) {
    double real = real_at(in, i);
    if (to->overflow > 0) return fabs(real) < to->overflow;
    if (in->wide == STW_INT64 && in->signeds[i] < 0) return in->signeds[i] >= to->min;
    if (in->wide != STW_FLOAT64) return in->unsigneds[i] <= to->max;
    /* The largest 64-bit integers are not doubles, but the power of two above them is. */
    return real >= (double)to->min && real < (double)to->max + 1 && real == trunc(real);
}

static bool all_values_fit(stw_dtype from, const range *to) {
    if (!stw_number_is_integer(from)) return false;
    if (to->overflow > 0) return (double)ranges[from].max < to->overflow;
    return ranges[from].min >= to->min && ranges[from].max <= to->max;
}

size_t stw_number_find_misfit(stw_encoding from, const void *values, size_t count, stw_dtype to) {
    if (all_values_fit(from.dtype, &ranges[to])) return count;
    block wide;
    for (size_t first = 0; first < count; first += BLOCK) {
        load(from, values, first, count, &wide);
        for (size_t i = 0; i < wide.count; i++)
            if (!fits(&wide, i, &ranges[to])) return first + i;
    }
    return count;
}

void stw_number_convert(stw_encoding from, const void *values, size_t count, stw_dtype to,
                        void *out) {
    size_t size = stw_dtype_size(to);
    /* A stored bool may be any byte, and a model's may not. */
    if (from.dtype == to && to != STW_BOOL && !from.big_endian) {
        memcpy(out, values, count * size);
        return;
    }
    block wide;
    for (size_t first = 0; first < count; first += BLOCK) {
        load(from, values, first, count, &wide);
        store(&wide, to, (uint8_t *)out + first * size);
    }
}

bool stw_number_is_nan(stw_encoding from, const void *value) {
    block wide;
    load(from, value, 0, 1, &wide);
    return isnan(real_at(&wide, 0));
}

void stw_number_unify_nans(stw_dtype dtype, void *values, size_t count) {
    block wide;
    for (size_t first = 0; first < count; first += BLOCK) {
        load((stw_encoding){.dtype = dtype}, values, first, count, &wide);
        for (size_t i = 0; i < wide.count; i++)
            if (isnan(wide.reals[i])) wide.reals[i] = NAN;
        store(&wide, dtype, (uint8_t *)values + first * stw_dtype_size(dtype));
    }
}

uint64_t stw_number_largest_count(stw_dtype dtype) {
    switch (dtype) {
    case STW_BFLOAT16: return 1 << 8;
    case STW_FLOAT16: return 1 << 11;
    case STW_FLOAT32: return 1 << 24;
    case STW_FLOAT64: return UINT64_C(1) << 53;
    default: return ranges[dtype].max;
    }
}

stw_number_text stw_number_describe(stw_encoding from, const void *value) {
    block wide = {0};
    load(from, value, 0, 1, &wide);
    stw_number_text out;
    if (wide.wide == STW_INT64)
        (void)snprintf(out.text, sizeof out.text, "%" PRId64, wide.signeds[0]);
    else if (wide.wide == STW_UINT64)
        (void)snprintf(out.text, sizeof out.text, "%" PRIu64, wide.unsigneds[0]);
    else if (isnan(wide.reals[0]))
        (void)snprintf(out.text, sizeof out.text, "NaN");
    else
        (void)snprintf(out.text, sizeof out.text, "%.*g", from.dtype == STW_FLOAT32 ? 9 : 17,
                       wide.reals[0]);
    return out;
}

stw_number_text stw_number_expected(stw_dtype dtype) {
    stw_number_text out;
    if (stw_number_is_integer(dtype))
        (void)snprintf(out.text, sizeof out.text,
                       "a whole number from %" PRId64 " to %" PRIu64 " (%s)", ranges[dtype].min,
                       ranges[dtype].max, stw_dtype_name(dtype));
    else
        (void)snprintf(out.text, sizeof out.text, "a finite number in the range of %s",
                       stw_dtype_name(dtype));
    return out;
}
