/* The summaries that Steward builds itself: histograms, images, text and hyperparameters. */
#include <float.h>
#include <math.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <steward/log.h>

#include "base/clock.h"
#include "base/dtype.h"
#include "base/proto.h"
#include "base/tensor.h"
#include "summary/utf8.h"
#include "summary/writer.h"

static stw_status *add_value(stw_event_writer *writer, const char *tag, Stw__SummaryValue *value,
                             int64_t step) {
    value->tag = (char *)tag;
    Stw__Summary summary = STW__SUMMARY__INIT;
    summary.n_value = 1;
    summary.value = &value;
    return stw_event_writer_add_summary(writer, &summary, step);
}

static stw_status *add_for_plugin(stw_event_writer *writer, const char *tag,
                                  Stw__SummaryPluginData *plugin, Stw__SummaryTensor *tensor,
                                  int64_t step) {
    Stw__SummaryMetadata metadata = STW__SUMMARY_METADATA__INIT;
    metadata.plugin_data = plugin;
    Stw__SummaryValue value = STW__SUMMARY_VALUE__INIT;
    value.metadata = &metadata;
    value.tensor = tensor;
    return add_value(writer, tag, &value, step);
}

static stw_status *wrong_tensor_error(const char *tag, const stw_tensor *tensor, const char *need) {
    stw_description found = "NULL";
    if (tensor) {
        stw_tensor_info info = stw_tensor_get_info(tensor);
        stw_tensor_info_describe(&info, found, sizeof found);
    }
    return stw_status_format(STW_INVALID_ARGUMENT, "'%s' is %s, and %s", tag, found, need);
}

/* A tensor's elements as doubles, with a short cut for the usual type. */
typedef struct numbers {
    const stw_tensor *tensor;
    const char *floats; /* NULL unless it is float32; may not be aligned */
    size_t count;
} numbers;

static numbers numbers_of(const stw_tensor *tensor) {
    bool is_float = stw_tensor_dtype(tensor) == STW_FLOAT32;
    return (numbers){tensor, is_float ? stw_tensor_data(tensor) : NULL, stw_tensor_count(tensor)};
}

static inline double number_at(numbers all, size_t index) {
    if (!all.floats) return stw_tensor_number(all.tensor, index);
    float number;
    memcpy(&number, all.floats + index * sizeof number, sizeof number);
    return number;
}

/* ---- Histograms ---- */

enum { BUCKETS = 30 };

static bool is_real(stw_dtype dtype) {
    return dtype != STW_STRING && dtype != STW_COMPLEX64 && dtype != STW_COMPLEX128;
}

/* Returns whether the element is finite. Clamps it, since TensorBoard holds bucket edges as
 * float32. */
static inline bool finite_element(numbers values, size_t index, double *out) {
    double number = number_at(values, index);
    *out = MIN(MAX(number, -FLT_MAX), FLT_MAX);
    return isfinite(number);
}

static void compute_statistics(numbers values, Stw__SummaryHistogram *histogram) {
    for (size_t i = 0; i < values.count; i++) {
        double number;
        if (!finite_element(values, i, &number)) continue;
        if (histogram->num == 0 || number < histogram->min) histogram->min = number;
        if (histogram->num == 0 || number > histogram->max) histogram->max = number;
        histogram->num++;
        histogram->sum += number;
        histogram->sum_squares += number * number;
    }
    histogram->has_min = histogram->has_max = histogram->has_num = true;
    histogram->has_sum = histogram->has_sum_squares = true;
}

static void fill_buckets(numbers values, Stw__SummaryHistogram *histogram) {
    double width = (histogram->max - histogram->min) / BUCKETS;
    histogram->n_bucket = histogram->n_bucket_limit = width > 0 ? BUCKETS : 1;
    size_t last = histogram->n_bucket - 1;
    for (size_t i = 0; i < last; i++)
        histogram->bucket_limit[i] = histogram->min + width * (double)(i + 1);
    histogram->bucket_limit[last] = histogram->max;

    for (size_t i = 0; i < values.count; i++) {
        double number;
        if (!finite_element(values, i, &number)) continue;
        size_t bucket = width > 0 ? (size_t)((number - histogram->min) / width) : 0;
        histogram->bucket[MIN(bucket, last)]++;
    }
}

stw_status *stw_event_writer_histogram(stw_event_writer *writer, const char *tag,
                                       const stw_tensor *values, int64_t step) {
    STW_TRY(stw_utf8_check_name("a tag", tag));
    if (!values || !is_real(stw_tensor_dtype(values)))
        return wrong_tensor_error(tag, values, "a histogram needs real numbers");
    Stw__SummaryHistogram histogram = STW__SUMMARY_HISTOGRAM__INIT;
    histogram.bucket_limit = (double[BUCKETS]){0};
    histogram.bucket = (double[BUCKETS]){0};
    compute_statistics(numbers_of(values), &histogram);
    fill_buckets(numbers_of(values), &histogram);
    Stw__SummaryValue value = STW__SUMMARY_VALUE__INIT;
    value.histo = &histogram;
    return add_value(writer, tag, &value, step);
}

/* ---- Images ---- */

enum { LONGEST_SIDE = 65535, MOST_PIXELS = 1 << 26 };

static stw_status *measure_image(const char *tag, const stw_tensor *tensor,
                                 Stw__SummaryImage *image) {
    stw_dtype dtype = tensor ? stw_tensor_dtype(tensor) : STW_NO_DTYPE;
    if (dtype != STW_UINT8 && !(stw_dtype_is_floating(dtype) && is_real(dtype)))
        return wrong_tensor_error(tag, tensor, "an image is uint8, or floating-point from 0 to 1");
    int rank = stw_tensor_rank(tensor);
    const int64_t *dims = stw_tensor_dims(tensor);
    int64_t channels = rank == 2 ? 1 : rank == 3 ? dims[2] : 0;
    if (channels != 1 && channels != 3 && channels != 4)
        return wrong_tensor_error(tag, tensor,
                                  "an image is [height,width] or [height,width,1, 3 or 4]");
    if (MIN(dims[0], dims[1]) < 1 || MAX(dims[0], dims[1]) > LONGEST_SIDE ||
        dims[0] * dims[1] > MOST_PIXELS)
        return wrong_tensor_error(tag, tensor,
                                  "an image has 1 to 65535 pixels a side, and 64 Mi at most");
    image->has_height = image->has_width = image->has_colorspace = true;
    image->height = (int32_t)dims[0];
    image->width = (int32_t)dims[1];
    image->colorspace = (int32_t)channels;
    return NULL;
}

static stw_status *quantize(const stw_tensor *tensor, stw_buffer *out) {
    numbers levels = numbers_of(tensor);
    STW_TRY(STW_RESERVE(out, levels.count));
    for (size_t i = 0; i < levels.count; i++) {
        double level = number_at(levels, i);
        out->items[i] = level > 0 ? (uint8_t)lrint(MIN(level, 1) * UINT8_MAX) : 0; /* NaN too */
    }
    return NULL;
}

static stw_status *encode_png(const Stw__SummaryImage *image, const void *pixels, stw_buffer *out) {
    static const png_uint_32 formats[] = {
        [1] = PNG_FORMAT_GRAY, [3] = PNG_FORMAT_RGB, [4] = PNG_FORMAT_RGBA};
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = (png_uint_32)image->width,
                     .height = (png_uint_32)image->height,
                     .format = formats[image->colorspace],
                     .flags = PNG_IMAGE_FLAG_FAST};
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
    STW_TRY(STW_RESERVE(out, size));
    if (!png_image_write_to_memory(&png, out->items, &size, false, pixels, 0, NULL))
        return stw_status_format(STW_INTERNAL, "cannot encode a PNG: %s", png.message);
    out->count = size;
    return NULL;
}

stw_status *stw_event_writer_image(stw_event_writer *writer, const char *tag,
                                   const stw_tensor *image, int64_t step) {
    STW_TRY(stw_utf8_check_name("a tag", tag));
    Stw__SummaryImage message = STW__SUMMARY_IMAGE__INIT;
    STW_TRY(measure_image(tag, image, &message));

    stw_buffer levels = {0};
    stw_buffer png = {0};
    bool is_bytes = stw_tensor_dtype(image) == STW_UINT8;
    stw_status *status = is_bytes ? NULL : quantize(image, &levels);
    if (!status)
        status = encode_png(&message, is_bytes ? stw_tensor_data(image) : levels.items, &png);
    message.has_encoded_image_string = true;
    message.encoded_image_string = stw_proto_bytes(png.items, png.count);
    Stw__SummaryValue value = STW__SUMMARY_VALUE__INIT;
    value.image = &message;
    if (!status) status = add_value(writer, tag, &value, step);
    stw_buffer_free(&levels);
    stw_buffer_free(&png);
    return status;
}

/* ---- Text ---- */

stw_status *stw_event_writer_text(stw_event_writer *writer, const char *tag, const char *text,
                                  int64_t step) {
    STW_TRY(stw_utf8_check_name("a tag", tag));
    if (!text) return stw_status_format(STW_INVALID_ARGUMENT, "the text of '%s' is NULL", tag);
    char *repaired; /* a model's sample may well stop within a character */
    STW_TRY(stw_copy_text(text, &repaired));
    stw_utf8_repair(repaired);

    Stw__SummaryTensor tensor = STW__SUMMARY_TENSOR__INIT;
    tensor.has_dtype = true;
    tensor.dtype = STW_STRING;
    tensor.n_string_val = 1;
    tensor.string_val = (ProtobufCBinaryData[]){stw_proto_bytes(repaired, strlen(repaired))};
    Stw__SummaryPluginData plugin = STW__SUMMARY_PLUGIN_DATA__INIT;
    plugin.plugin_name = "text";
    stw_status *status = add_for_plugin(writer, tag, &plugin, &tensor, step);
    free(repaired);
    return status;
}

/* ---- Hyperparameters ---- */

#define HPARAMS_TAG "_hparams_/session_start_info"

static stw_status *convert_hparam(const stw_hparam *hparam, Stw__SummaryHparamValue *value) {
    double number = hparam->number;
    if (hparam->kind == STW_HPARAM_NUMBER && isfinite(number)) {
        value->has_number_value = true;
        value->number_value = number;
    } else if (hparam->kind == STW_HPARAM_NUMBER) { /* the dashboard's JSON has no such number */
        value->string_value = isnan(number) ? "nan" : number > 0 ? "inf" : "-inf";
    } else if (hparam->kind == STW_HPARAM_BOOL) {
        value->has_bool_value = true;
        value->bool_value = number != 0;
    } else if (hparam->kind == STW_HPARAM_STRING && hparam->string) {
        STW_TRY(stw_utf8_check("a hyperparameter's value", hparam->string));
        value->string_value = (char *)hparam->string;
    } else {
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "the hyperparameter '%s' is not a number, a string or a boolean",
                                 hparam->name);
    }
    return NULL;
}

/* Appends a session message with one hyperparameter. Concatenated messages merge into one. */
static stw_status *pack_hparam(const stw_hparam *hparam, stw_buffer *out) {
    STW_TRY(stw_utf8_check_name("a hyperparameter's name", hparam->name));
    Stw__SummaryHparamValue value = STW__SUMMARY_HPARAM_VALUE__INIT;
    STW_TRY(convert_hparam(hparam, &value));
    Stw__SummaryHparam entry = STW__SUMMARY_HPARAM__INIT;
    entry.key = (char *)hparam->name;
    entry.value = &value;
    Stw__SummarySession session = STW__SUMMARY_SESSION__INIT;
    session.n_hparams = 1;
    session.hparams = (Stw__SummaryHparam *[]){&entry};
    return stw_proto_pack(&session.base, out);
}

static stw_status *pack_hparams(const stw_hparam *hparams, size_t count, stw_buffer *out) {
    Stw__SummarySession start = STW__SUMMARY_SESSION__INIT;
    start.has_start_time_secs = true;
    start.start_time_secs = stw_wall_time();
    stw_buffer session = {0};
    stw_status *status = stw_proto_pack(&start.base, &session);
    for (size_t i = 0; !status && i < count; i++) status = pack_hparam(&hparams[i], &session);

    Stw__SummaryHparams content = STW__SUMMARY_HPARAMS__INIT;
    content.has_session_start_info = true;
    content.session_start_info = stw_proto_bytes(session.items, session.count);
    if (!status) status = stw_proto_pack(&content.base, out);
    stw_buffer_free(&session);
    return status;
}

/* TensorBoard needs a tensor even where there is no data. The shape is [0], since a tensor without
 * a shape would be a scalar with no value. */
static stw_status *add_without_data(stw_event_writer *writer, const char *tag,
                                    Stw__SummaryPluginData *plugin) {
    Stw__TensorShape__Dim none = STW__TENSOR_SHAPE__DIM__INIT;
    Stw__TensorShape shape = STW__TENSOR_SHAPE__INIT;
    shape.n_dim = 1;
    shape.dim = (Stw__TensorShape__Dim *[]){&none};
    Stw__SummaryTensor empty = STW__SUMMARY_TENSOR__INIT;
    empty.has_dtype = true;
    empty.dtype = STW_FLOAT32;
    empty.tensor_shape = &shape;
    return add_for_plugin(writer, tag, plugin, &empty, 0);
}

stw_status *stw_event_writer_hparams(stw_event_writer *writer, const stw_hparam *hparams,
                                     size_t count) {
    if (!hparams && count > 0)
        return stw_status_format(STW_INVALID_ARGUMENT, "the list of hyperparameters is NULL");
    if (stw_event_writer_has_metadata(writer, HPARAMS_TAG))
        stw_log(STW_LOG_WARNING, "TensorBoard keeps only a run's first hyperparameters: "
                                 "give all of them in one call");
    stw_buffer content = {0};
    stw_status *status = pack_hparams(hparams, count, &content);
    Stw__SummaryPluginData plugin = STW__SUMMARY_PLUGIN_DATA__INIT;
    plugin.plugin_name = "hparams";
    plugin.has_content = true;
    plugin.content = stw_proto_bytes(content.items, content.count);
    if (!status) status = add_without_data(writer, HPARAMS_TAG, &plugin);
    stw_buffer_free(&content);
    return status;
}
