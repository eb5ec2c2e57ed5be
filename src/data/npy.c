/* NumPy's .npy: a signature, a version, a Python dict as text, and the values. */
#include <stdlib.h>
#include <string.h>

#include "data/array.h"
#include "data/room.h"

enum { SIGNATURE_SIZE = 6, HEADER_LIMIT = 65535 };

typedef struct {
    char kind; /* NumPy's letter */
    size_t item_size;
} item_type;

/* Each of these moves *at past what it reads, and returns whether that was there. */

static bool take(const char **at, const char *word) {
    *at += strspn(*at, " \t\r\n");
    size_t size = strlen(word);
    if (strncmp(*at, word, size) != 0) return false;
    *at += size;
    return true;
}

static bool take_string(const char **at, char *out, size_t capacity) {
    if (!take(at, "'") && !take(at, "\"")) return false;
    const char *end = strchr(*at, (*at)[-1]);
    if (!end || (size_t)(end - *at) >= capacity) return false;
    memcpy(out, *at, (size_t)(end - *at));
    out[end - *at] = '\0';
    *at = end + 1;
    return true;
}

static bool take_count(const char **at, int64_t *out) {
    size_t digits = strspn(*at, "0123456789");
    if (digits == 0 || digits > 18) return false;
    *out = strtoll(*at, NULL, 10);
    *at += digits;
    return true;
}

static bool take_shape(const char **at, stw_shape *shape) {
    if (!take(at, "(")) return false;
    for (shape->rank = 0; !take(at, ")"); shape->rank++) {
        if (shape->rank == STW_ARRAY_MAX_RANK || !take_count(at, &shape->dims[shape->rank]))
            return false;
        take(at, "L"); /* Python 2's long */
        take(at, ",");
    }
    return true;
}

static stw_status *parse_type(const char *descr, item_type *type, stw_encoding *encoding) {
    static const struct {
        const char *code;
        stw_dtype dtype;
    } numbers[] = {
        {"b1", STW_BOOL},   {"u1", STW_UINT8},   {"u2", STW_UINT16},  {"u4", STW_UINT32},
        {"u8", STW_UINT64}, {"i1", STW_INT8},    {"i2", STW_INT16},   {"i4", STW_INT32},
        {"i8", STW_INT64},  {"f2", STW_FLOAT16}, {"f4", STW_FLOAT32}, {"f8", STW_FLOAT64},
    };
    const char *code = descr + strspn(descr, "<>|=");
    encoding->big_endian = descr[0] == '>';
    type->kind = code[0];
    for (size_t i = 0; i < STW_COUNT(numbers); i++) {
        if (strcmp(code, numbers[i].code) != 0) continue;
        encoding->dtype = numbers[i].dtype;
        type->item_size = stw_dtype_size(encoding->dtype);
        return NULL;
    }
    if (type->kind == 'O')
        return stw_bad_data("it holds pickled Python objects; save numbers or strings instead, "
                            "such as array.astype('float32') or array.astype(str)");
    const char *at = code + 1;
    int64_t length;
    if ((type->kind == 'S' || type->kind == 'U') && take_count(&at, &length) && length && !*at) {
        encoding->dtype = STW_STRING;
        type->item_size = (size_t)length * (type->kind == 'U' ? 4 : 1);
        return NULL;
    }
    return stw_bad_data("it holds NumPy's type %s; expected bool, integers, float16, float32, "
                        "float64 or strings",
                        stw_quote(descr).text);
}

static stw_status *parse_header(const char *at, item_type *type, stw_array *array) {
    char key[16], descr[32] = "";
    bool has_order = false, has_shape = false, valid = take(&at, "{");
    while (valid && !take(&at, "}")) {
        valid = take_string(&at, key, sizeof key) && take(&at, ":");
        if (valid && strcmp(key, "descr") == 0) {
            if (take(&at, "["))
                return stw_bad_data("it holds a structured array; save each field as an array of "
                                    "its own");
            valid = take_string(&at, descr, sizeof descr);
        } else if (valid && strcmp(key, "fortran_order") == 0) {
            array->fortran_order = take(&at, "True");
            valid = has_order = array->fortran_order || take(&at, "False");
        } else {
            valid = has_shape =
                valid && strcmp(key, "shape") == 0 && take_shape(&at, &array->shape);
        }
        take(&at, ",");
    }
    if (!valid || !descr[0] || !has_order || !has_shape)
        return stw_bad_data("its .npy header is corrupt, or has more than %d axes",
                            STW_ARRAY_MAX_RANK);
    return parse_type(descr, type, &array->encoding);
}

/* Splits the file at the end of its header. */
static stw_status *split(stw_bytes file, stw_bytes *header, stw_bytes *values) {
    if (!stw_starts_with(file, "\x93NUMPY")) return stw_bad_data("it is not an .npy array");
    int version = file.size > SIGNATURE_SIZE ? (uint8_t)file.data[SIGNATURE_SIZE] : 1;
    if (version < 1 || version > 3)
        return stw_bad_data("it has .npy version %d; expected 1, 2 or 3", version);
    size_t width = version == 1 ? 2 : 4, start = SIGNATURE_SIZE + 2 + width;
    uint32_t size = 0;
    if (file.size >= start) memcpy(&size, file.data + start - width, width);
    if (file.size < start + size)
        return stw_status_format(STW_DATA_LOSS, "it is truncated within its header");
    if (size > HEADER_LIMIT) return stw_bad_data("its header is longer than the limit of 64 KiB");
    *header = (stw_bytes){file.data + start, size};
    *values = (stw_bytes){file.data + start + size, file.size - start - size};
    return NULL;
}

/* NumPy pads each string with zeros to the length of the longest. */
static stw_bytes unpadded(const char *item, item_type type) {
    size_t size = type.item_size, unit = type.kind == 'U' ? 4 : 1;
    while (size > 0 && item[size - 1] == 0) size--;
    return (stw_bytes){item, (size + unit - 1) / unit * unit};
}

static stw_status *index_strings(stw_bytes values, item_type type, stw_array *array) {
    const char *encoding = array->encoding.big_endian ? "UTF-32BE" : "UTF-32LE";
    for (size_t offset = 0; offset < values.size; offset += type.item_size) {
        stw_bytes string = unpadded(values.data + offset, type);
        size_t before = array->text.count;
        if (type.kind == 'S') {
            STW_TRY(stw_data_check_room(sizeof string));
            STW_TRY(stw_buffer_append(&array->strings, &string, sizeof string));
        } else {
            STW_TRY(stw_status_annotate(stw_append_utf8(&array->text, encoding, string),
                                        "string %zu", offset / type.item_size + 1));
            STW_TRY(stw_array_add_string(array, array->text.count - before));
        }
    }
    if (type.kind == 'U') stw_array_link_strings(array);
    array->values = (char *)array->strings.items;
    return NULL;
}

stw_status *stw_read_npy(stw_bytes file, stw_array *array) {
    stw_bytes header = {"", 0}, values = {0};
    STW_TRY(split(file, &header, &values));
    char *text = strndup(header.data, header.size);
    if (!text) return stw_out_of_memory();
    item_type type = {0};
    stw_status *status = parse_header(text, &type, array);
    free(text);
    STW_TRY(status);
    STW_TRY(stw_check_stored_size(&array->shape, type.item_size, values.size));
    array->values = values.data;
    return array->encoding.dtype == STW_STRING ? index_strings(values, type, array) : NULL;
}
