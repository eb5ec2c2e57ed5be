#include "base/dtype.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"

typedef enum { OTHER, SIGNED, UNSIGNED, FLOATING } kind;

typedef struct {
    const char *name;
    size_t size;
    kind kind;
    size_t part_size; /* of one number: a complex element has two */
    int mantissa_bits;
    uint64_t largest; /* without the sign bit, a greater pattern is NaN */
} traits;

static const traits all_traits[] = {
    [STW_FLOAT32] = {"float32", 4, FLOATING, 4, 23, 0x7f800000},
    [STW_FLOAT64] = {"float64", 8, FLOATING, 8, 52, 0x7ff0000000000000},
    [STW_COMPLEX64] = {"complex64", 8, FLOATING, 4, 23, 0x7f800000},
    [STW_COMPLEX128] = {"complex128", 16, FLOATING, 8, 52, 0x7ff0000000000000},
    [STW_FLOAT16] = {"float16", 2, FLOATING, 2, 10, 0x7c00},
    [STW_BFLOAT16] = {"bfloat16", 2, FLOATING, 2, 7, 0x7f80},
    [STW_FLOAT8_E5M2] = {"float8_e5m2", 1, FLOATING, 1, 2, 0x7c},
    [STW_FLOAT8_E4M3FN] = {"float8_e4m3fn", 1, FLOATING, 1, 3, 0x7e},
    [STW_INT8] = {.name = "int8", 1, SIGNED, 1},
    [STW_INT16] = {.name = "int16", 2, SIGNED, 2},
    [STW_INT32] = {.name = "int32", 4, SIGNED, 4},
    [STW_INT64] = {.name = "int64", 8, SIGNED, 8},
    [STW_QINT8] = {.name = "qint8", 1, SIGNED, 1},
    [STW_QINT16] = {.name = "qint16", 2, SIGNED, 2},
    [STW_QINT32] = {.name = "qint32", 4, SIGNED, 4},
    [STW_BOOL] = {.name = "bool", 1, UNSIGNED, 1},
    [STW_UINT8] = {.name = "uint8", 1, UNSIGNED, 1},
    [STW_UINT16] = {.name = "uint16", 2, UNSIGNED, 2},
    [STW_UINT32] = {.name = "uint32", 4, UNSIGNED, 4},
    [STW_UINT64] = {.name = "uint64", 8, UNSIGNED, 8},
    [STW_QUINT8] = {.name = "quint8", 1, UNSIGNED, 1},
    [STW_QUINT16] = {.name = "quint16", 2, UNSIGNED, 2},
    [STW_STRING] = {.name = "string", sizeof(stw_bytes)},
    [STW_RESOURCE] = {.name = "resource"},
    [STW_VARIANT] = {.name = "variant"},
    [STW_NO_DTYPE] = {.name = "unknown"},
};

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "Steward needs a little-endian machine");

static const traits *traits_of(stw_dtype dtype) {
    return &all_traits[(size_t)dtype < STW_COUNT(all_traits) ? dtype : STW_NO_DTYPE];
}

size_t stw_dtype_size(stw_dtype dtype) {
    return traits_of(dtype)->size;
}

const char *stw_dtype_name(stw_dtype dtype) {
    return traits_of(dtype)->name;
}

bool stw_dtype_is_floating(stw_dtype dtype) {
    return traits_of(dtype)->kind == FLOATING;
}

/* The magnitude of a float of any width, from its bits without the sign. */
static double magnitude(const traits *type, uint64_t bits) {
    uint64_t implicit_one = UINT64_C(1) << type->mantissa_bits;
    uint64_t mantissa = bits & (implicit_one - 1);
    if (bits > type->largest) return NAN;
    if (bits == type->largest && mantissa == 0) return INFINITY;

    int exponent = (int)(bits >> type->mantissa_bits);
    int bias = (int)(type->largest >> type->mantissa_bits) / 2;
    if (exponent == 0) return ldexp((double)mantissa, 1 - bias - type->mantissa_bits);
    return ldexp((double)(implicit_one | mantissa), exponent - bias - type->mantissa_bits);
}

double stw_dtype_number(stw_dtype dtype, const void *element) {
    const traits *type = traits_of(dtype);
    if (type->kind == OTHER) return NAN;
    if (dtype == STW_FLOAT32) { /* the usual loss, on every step */
        float value;
        memcpy(&value, element, sizeof value);
        return value;
    }
    uint64_t bits = 0;
    memcpy(&bits, element, type->part_size);
    uint64_t sign = UINT64_C(1) << (8 * type->part_size - 1);

    if (type->kind == UNSIGNED) return (double)bits;
    if (type->kind == SIGNED) return (double)(int64_t)((bits ^ sign) - sign);
    return bits & sign ? -magnitude(type, bits ^ sign) : magnitude(type, bits);
}

/* No early exit, so that the compiler vectorises it. */
#define DEFINE_ANY_ABOVE(bits)                                                                     \
    static bool any_above_##bits(const char *data, size_t count, uint64_t largest) {               \
        uint##bits##_t found = 0;                                                                  \
        for (size_t i = 0; i < count; i++) {                                                       \
            int##bits##_t value;                                                                   \
            memcpy(&value, data + i * sizeof value, sizeof value);                                 \
            found |= (value & INT##bits##_MAX) > (int##bits##_t)largest;                           \
        }                                                                                          \
        return found;                                                                              \
    }

DEFINE_ANY_ABOVE(8)
DEFINE_ANY_ABOVE(16)
DEFINE_ANY_ABOVE(32)
DEFINE_ANY_ABOVE(64)

bool stw_dtype_any_nan(stw_dtype dtype, const void *data, size_t size) {
    const traits *type = traits_of(dtype);
    if (type->kind != FLOATING) return false;
    size_t count = size / type->part_size;
    switch (type->part_size) {
    case 1: return any_above_8(data, count, type->largest);
    case 2: return any_above_16(data, count, type->largest);
    case 4: return any_above_32(data, count, type->largest);
    default: return any_above_64(data, count, type->largest);
    }
}
