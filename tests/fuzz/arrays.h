/* For targets that read data files. */
#ifndef STW_FUZZ_ARRAYS_H
#define STW_FUZZ_ARRAYS_H

#include <string.h>

#include "data/array.h"
#include "fuzz/fuzz.h"

#define BAD_DATA (STW_CODE_BIT(STW_INVALID_ARGUMENT) | STW_CODE_BIT(STW_DATA_LOSS))

static inline stw_data_options choose_options(uint8_t choice) {
    return (stw_data_options){.missing = (stw_missing)(choice % 3),
                              .header = (stw_header)(choice / 3 % 3),
                              .decimal = "\0.,"[choice / 9 % 3],
                              .delimiter = "\0,;\t "[choice / 27 % 5]};
}

/* What passes the check must convert, and still pass it afterwards. */
static inline void convert_rows(stw_array *array, stw_dtype to) {
    stw_data_target target = {.input = "x", .dtype = to};
    if (!succeeded(stw_array_check(array, &target), BAD_DATA)) return;
    size_t count = stw_array_row_length(array);
    void *row = malloc(count * stw_dtype_size(to));
    require(row);
    for (int64_t i = 0; i < array->shape.dims[0]; i++) {
        stw_array_copy_row(array, i, to, row);
        if (to != STW_STRING)
            require(stw_number_find_misfit((stw_encoding){.dtype = to}, row, count, to) == count);
        const stw_bytes *strings = row;
        for (size_t j = 0; to == STW_STRING && j < count; j++)
            free(strndup(strings[j].data, strings[j].size)); /* for AddressSanitizer */
    }
    free(row);
}

/* Takes the status of a read, and frees the array. */
static inline void use_array(stw_status *status, stw_array *array) {
    if (succeeded(status, BAD_DATA) && array->shape.rank > 0 && array->shape.dims[0] > 0)
        for (stw_dtype to = STW_FLOAT32; to <= STW_UINT64; to++)
            if (to == STW_STRING || stw_number_supported(to)) convert_rows(array, to);
    stw_array_free(array);
}

#endif
