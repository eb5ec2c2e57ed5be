#include "cli/tensorflow/feeds.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/memory.h"
#include "data/number.h"

/* ---- Values ---- */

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

/* Makes the single value that `text` gives the input `info`. `out_text` is its canonical spelling,
 * so that 0.1 and 1e-1 compare as equal. */
static stw_status *parse_value(const stw_tensor_info *info, const char *text, stw_tensor **out,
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

/* ---- Inputs ---- */

/* Finds the port to feed, and removes it from the inputs. A bare graph's placeholder with a default
 * is not among the inputs, but may still be fed. */
static stw_status *take_port(const stw_engine *engine, stw_computation *computation,
                             const char *name, stw_port *out) {
    stw_port *inputs = computation->inputs;
    const stw_port *input = stw_ports_find(inputs, computation->input_count, name);
    if (input) {
        size_t index = (size_t)(input - inputs);
        *out = *input;
        memmove(&inputs[index], &inputs[index + 1],
                (--computation->input_count - index) * sizeof *inputs);
        return NULL;
    }
    const stw_tensor_info *all;
    size_t count;
    STW_TRY(stw_tensorflow_placeholders(engine, &all, &count));
    for (size_t i = 0; !computation->is_signature && i < count; i++) {
        if (strcmp(all[i].name, name) != 0) continue;
        *out = (stw_port){.info = all[i], .tensor = name};
        return NULL;
    }
    return stw_status_format(STW_NOT_FOUND, "%s has no input '%s'; `steward inspect` lists them",
                             computation->title, name);
}

static stw_status *add_feed(const stw_engine *engine, const char *text,
                            stw_computation *computation) {
    const char *name = stw_cli_input_name(text);
    for (size_t i = 0; i < computation->feed_count; i++)
        if (strcmp(computation->feeds[i].port.info.name, name) == 0)
            return stw_status_format(STW_INVALID_ARGUMENT, "'%s' is given twice", name);
    stw_feed *feed = &computation->feeds[computation->feed_count++];
    STW_TRY(take_port(engine, computation, name, &feed->port));
    return parse_value(&feed->port.info, strchr(text, '=') + 1, &feed->value, &feed->text);
}

stw_status *stw_computation_add_feeds(const stw_engine *engine, const stw_flag_list *texts,
                                      stw_computation *computation) {
    computation->feeds = STW_CLI_NEW(stw_feed, texts->count);
    computation->feed_flag = texts->flag;
    for (size_t i = 0; i < texts->count; i++)
        STW_TRY(
            stw_status_annotate(add_feed(engine, texts->items[i], computation), "%s", texts->flag));
    return NULL;
}
