/* CSV and its relatives: the picked columns of every row, parsed into the input's type. */
#include "data/csv.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/utf8.h"
#include "data/array.h"

/* What the file shows of '.' or of ','. */
typedef struct {
    bool decimal;        /* some cell, like 2,5, can only have it as a decimal mark */
    bool picked_decimal; /* and one in a picked column */
    stw_status *doubt;   /* the error for the first picked cell like 1,234 */
} mark_use;

typedef struct {
    stw_csv_text text;
    stw_csv_layout layout;
    stw_buffer columns; /* of size_t */
    mark_use point, comma;
    size_t last_line; /* of the latest row of data */
    bool last_is_total;
    stw_array *array;
} csv_reader;

static stw_status *decode(stw_bytes file, stw_buffer *decoded, stw_csv_text *out) {
    if (file.size > STW_UNPACKED_LIMIT)
        return stw_bad_data("it is larger than the limit of 4 GiB for text; save it as .npy");
    stw_bytes bytes = file;
    if (stw_starts_with(file, "\xff\xfe") || stw_starts_with(file, "\xfe\xff")) {
        STW_TRY(stw_append_utf8(decoded, "UTF-16", file));
        bytes = stw_buffer_bytes(decoded);
    } else if (stw_starts_with(file, "\xef\xbb\xbf")) {
        bytes = (stw_bytes){file.data + 3, file.size - 3};
    }
    if (memchr(bytes.data, '\0', bytes.size))
        return stw_bad_data("it is not .npy, .npz, IDX or TFRecord, and it has zero bytes, so it "
                            "is not CSV in UTF-8, or in UTF-16 with a byte order mark");
    *out = (stw_csv_text){bytes, .first_line = 1};
    /* Excel's "sep=;". What is left of its line is a blank row. */
    if (bytes.size > 5 && stw_starts_with(bytes, "sep=") && strchr("\t;,|: ", bytes.data[4]))
        *out = (stw_csv_text){{bytes.data + 5, bytes.size - 5}, 1, bytes.data[4]};
    return NULL;
}

/* Takes `cause`, and puts the cell's place and contents before it. */
static stw_status *at_cell(const csv_reader *reader, const stw_csv_row *row, size_t column,
                           stw_status *cause) {
    if (!cause) return NULL;
    const stw_csv_row *header = reader->layout.header;
    const char *cell = row->cells[column];
    return stw_status_annotate(cause, "line %zu, column %zu%s%s is %s", row->line, column + 1,
                               header ? " " : "",
                               header ? stw_quote(header->cells[column]).text : "",
                               *cell ? stw_quote(cell).text : "empty");
}

static mark_use *use_of(csv_reader *reader, char mark) {
    return mark == '.' ? &reader->point : &reader->comma;
}

static stw_status *add_number(csv_reader *reader, const stw_csv_row *row, size_t column) {
    stw_dtype dtype = reader->array->encoding.dtype;
    stw_csv_number number;
    if (!stw_csv_scan_number(row->cells[column], &number))
        return stw_bad_data("expected %s%s", stw_number_expected(dtype).text,
                            strpbrk(row->cells[column], "0123456789")
                                ? ", with no unit or thousands separator"
                                : "");
    mark_use *use = use_of(reader, number.mark);
    if (number.mark && !number.may_group) use->decimal = use->picked_decimal = true;
    if (number.may_group && !use->doubt)
        use->doubt = at_cell(reader, row, column,
                             stw_bad_data("its '%c' may mark decimals or thousands; save the "
                                          "numbers with no thousands separator, or with more "
                                          "or fewer than three decimals",
                                          number.mark));
    uint64_t value;
    STW_TRY(stw_csv_convert_number(&number, dtype, &value));
    return stw_buffer_append(&reader->array->unpacked, &value, stw_dtype_size(dtype));
}

static stw_status *add_string(stw_array *array, const char *cell) {
    if (!*cell) return stw_bad_data("expected text");
    size_t size = stw_utf8_span(cell);
    if (cell[size]) return stw_bad_data("expected UTF-8; save the file as CSV UTF-8");
    STW_TRY(stw_buffer_append(&array->text, cell, size));
    return stw_array_add_string(array, size);
}

/* Columns that are not picked may still show which mark the file has for decimals. */
static void note_marks(csv_reader *reader, const stw_csv_row *row) {
    for (size_t i = 0; i < row->width; i++) {
        stw_csv_number number;
        if (stw_csv_scan_number(row->cells[i], &number) && number.mark && !number.may_group)
            use_of(reader, number.mark)->decimal = true;
    }
}

/* Takes the mark's doubt, and returns it unless the rest of the file settles it. */
static stw_status *settle(mark_use *use, const mark_use *other, bool usual) {
    bool decimal = !other->picked_decimal && (use->decimal || (usual && !other->decimal));
    if (!decimal) return use->doubt;
    stw_status_free(use->doubt);
    return NULL;
}

static stw_status *check_row(const csv_reader *reader, const stw_csv_row *row) {
    size_t width = reader->layout.width;
    if (row->count < width || row->width > width)
        return stw_bad_data("line %zu has %zu cell(s); expected %zu%s", row->line,
                            row->count < width ? row->count : row->width, width,
                            reader->layout.header ? ", as in the header" : ", as in most rows");
    if (width == 1 && row->blank_line && (reader->layout.header || reader->last_line))
        return stw_bad_data("line %zu is blank, which in a single column may be an empty cell; "
                            "fill it in or delete it",
                            row->blank_line);
    return NULL;
}

static bool is_total(const stw_csv_row *row) {
    static const char *const labels[] = {"total", "total:", "totals", "grand total", "sum"};
    for (size_t i = 0; row->width > 1 && i < sizeof labels / sizeof *labels; i++)
        if (strcasecmp(row->cells[0], labels[i]) == 0) return true;
    return false;
}

static stw_status *add_row(void *user, const stw_csv_row *row, bool *stop) {
    csv_reader *reader = user;
    stw_array *array = reader->array;
    *stop = false;
    if (row->line < reader->layout.data_line) return NULL;
    if (row->count == 1 && !*row->cells[0] && reader->layout.width > 1) return NULL; /* blank */
    STW_TRY(check_row(reader, row));
    reader->last_line = row->line;
    reader->last_is_total = is_total(row);
    if (!reader->point.decimal && !reader->comma.decimal) note_marks(reader, row);
    const size_t *columns = (const size_t *)reader->columns.items;
    for (int64_t i = 0; i < array->shape.dims[1]; i++)
        STW_TRY(at_cell(reader, row, columns[i],
                        array->encoding.dtype == STW_STRING
                            ? add_string(array, row->cells[columns[i]])
                            : add_number(reader, row, columns[i])));
    array->shape.dims[0]++;
    return NULL;
}

static stw_status *read_table(csv_reader *reader, const char *selector) {
    stw_array *array = reader->array;
    STW_TRY(stw_csv_find_layout(&reader->text, stw_csv_uses_names(selector), &reader->layout));
    STW_TRY(stw_csv_select(&reader->layout, selector, &reader->columns));
    int64_t width = (int64_t)(reader->columns.count / sizeof(size_t));
    array->shape = (stw_shape){width == 1 ? 1 : 2, {0, width}};
    stw_status *status = stw_csv_each_row(&reader->text, add_row, reader);
    if (!status && reader->last_is_total)
        status = stw_bad_data("line %zu, the last, looks like a row of totals; delete it or, if it "
                              "is data, move it up",
                              reader->last_line);
    array->values = (char *)array->unpacked.items;
    if (array->encoding.dtype == STW_STRING) stw_array_link_strings(array);

    /* Semicolons come from countries where 1.234 is a thousand and more. */
    bool point_is_usual = reader->text.delimiter != ';';
    status = stw_status_first(status, settle(&reader->comma, &reader->point, false));
    return stw_status_first(status, settle(&reader->point, &reader->comma, point_is_usual));
}

stw_status *stw_read_csv(stw_bytes file, const char *columns, stw_dtype wanted, stw_array *array) {
    csv_reader reader = {.array = array};
    stw_buffer decoded = {0};
    array->encoding.dtype = wanted;
    stw_status *status = decode(file, &decoded, &reader.text);
    if (!status) status = read_table(&reader, columns);
    free(reader.layout.header);
    stw_buffer_free(&reader.columns);
    stw_buffer_free(&decoded);
    return status;
}
