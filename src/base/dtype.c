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
    uint64_t largest; /* without the sign bit, a greater pattern is NaN */
} traits;

static const traits all_traits[] = {
    [STW_FLOAT32] = {"float32", 4, FLOATING, 4, 0x7f800000},
    [STW_FLOAT64] = {"float64", 8, FLOATING, 8, 0x7ff0000000000000},
    [STW_COMPLEX64] = {"complex64", 8, FLOATING, 4, 0x7f800000},
    [STW_COMPLEX128] = {"complex128", 16, FLOATING, 8, 0x7ff0000000000000},
    [STW_FLOAT16] = {"float16", 2, FLOATING, 2, 0x7c00},
    [STW_BFLOAT16] = {"bfloat16", 2, FLOATING, 2, 0x7f80},
    [STW_FLOAT8_E5M2] = {"float8_e5m2", 1, FLOATING, 1, 0x7c},
    [STW_FLOAT8_E4M3FN] = {"float8_e4m3fn", 1, FLOATING, 1, 0x7e},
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

/* Read as a float16, the value is off only by the difference of the two exponent biases. This type
 * has no infinity. */
static double from_float8_e4m3fn(uint8_t bits) {
    if ((bits & 0x7f) == 0x7f) return NAN;
    return stw_from_float16((uint16_t)((bits & 0x80) << 8 | (bits & 0x7f) << 7)) * 0x1p8;
}

double stw_dtype_number(stw_dtype dtype, const void *element) {
    const traits *type = traits_of(dtype);
    if (type->kind == OTHER) return NAN;
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } value = {0};
    if (dtype == STW_FLOAT32) { /* the usual loss, on every step */
        memcpy(&value, element, sizeof(float));
        return value.narrow;
    }
    memcpy(&value, element, type->part_size);
    uint64_t sign = UINT64_C(1) << (8 * type->part_size - 1);

    if (type->kind == UNSIGNED) return (double)value.bits;
    if (type->kind == SIGNED) return (double)(int64_t)((value.bits ^ sign) - sign);
    switch (dtype) {
    case STW_FLOAT16: return stw_from_float16((uint16_t)value.bits);
    case STW_BFLOAT16: return stw_from_bfloat16((uint16_t)value.bits);
    case STW_FLOAT8_E5M2: return stw_from_float16((uint16_t)(value.bits << 8));
    case STW_FLOAT8_E4M3FN: return from_float8_e4m3fn((uint8_t)value.bits);
    default: return type->part_size == sizeof(float) ? value.narrow : value.wide;
    }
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
