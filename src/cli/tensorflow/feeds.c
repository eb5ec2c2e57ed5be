#include "cli/tensorflow/feeds.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/memory.h"
#include "data/number.h"

/* Whole numbers are read as such, since a double holds only some of them. */
static bool read_number(const char *text, stw_dtype dtype, void *out, const char **out_text) {
    if (strcasecmp(text, "true") == 0) text = "1";
    if (strcasecmp(text, "false") == 0) text = "0";
    char *end;
    errno = 0;
    union {
        int64_t whole;
        double real;
    } number = {strtoll(text, &end, 10)};
    stw_encoding encoding = {*end || errno ? STW_FLOAT64 : STW_INT64, false};
    if (encoding.dtype == STW_FLOAT64) number.real = strtod(text, &end);
    if (*end || end == text || stw_number_find_misfit(encoding, &number, 1, dtype) == 0)
        return false;
    stw_number_convert(encoding, &number, 1, dtype, out);
    *out_text = encoding.dtype == STW_INT64 ? stw_cli_format("%" PRId64, number.whole)
                                            : stw_cli_format("%.15g", number.real);
    return true;
}

stw_status *stw_feed_parse(const stw_tensor_info *info, const char *text, stw_tensor **out,
                           const char **out_text) {
    bool fits = info->dtype == STW_STRING || stw_number_supported(info->dtype);
    for (int i = 0; i < info->rank; i++) fits &= info->dims[i] == 1;
    char type[256];
    if (!fits)
        return stw_status_format(STW_INVALID_ARGUMENT, "'%s' is %s, which is no single value",
                                 info->name, stw_tensor_info_describe(info, type, sizeof type));

    STW_TRY(stw_tensor_create(info->dtype, info->rank > 0 ? info->rank : 0, info->dims, out));
    *out_text = text;
    if (info->dtype == STW_STRING) return stw_tensor_set_string(*out, 0, text, strlen(text));
    void *data = stw_tensor_mutable_data(*out);
    if (!read_number(text, info->dtype, data, out_text))
        return stw_status_format(STW_INVALID_ARGUMENT, "'%s' takes %s, not '%s'", info->name,
                                 stw_number_expected(info->dtype).text, text);
    return NULL;
}
