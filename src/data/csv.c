/* CSV and its relatives: the picked columns of every row, parsed into the input's type. The files
 * of an input are read as one table, so that where they are cut makes no difference. */
#include "data/csv.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/utf8.h"
#include "data/classes.h"
#include "data/missing.h"

/* The rows that decide the layout may lie in many files, so parsing waits until this many bytes
 * have been added. */
enum { SAMPLE_BYTES = 64 << 20 };

/* Reads one file. */
typedef struct {
    stw_csv_table *table;
    const stw_data_file *file;
    stw_array *array;
    stw_buffer columns; /* of size_t */
    bool has_rows;      /* of any kind */
    bool in_data;       /* it is past the titles and the header */
    size_t empty_line;  /* the latest row of empty cells that was passed over */
} csv_reader;

static stw_status *decode(stw_contents *file, stw_csv_text *out) {
    if (file->bytes.size > STW_UNPACKED_LIMIT)
        return stw_bad_data("it is larger than the limit of 4 GiB for text; split it into smaller "
                            "files, or save it as .npy");
    if (stw_starts_with(file->bytes, "\xff\xfe") || stw_starts_with(file->bytes, "\xfe\xff")) {
        stw_buffer decoded = {0};
        stw_status *status = stw_append_utf8(&decoded, "UTF-16", file->bytes);
        stw_contents_replace(file, &decoded);
        STW_TRY(status);
    }
    stw_bytes bytes = file->bytes;
    if (stw_starts_with(bytes, "\xef\xbb\xbf")) bytes = (stw_bytes){bytes.data + 3, bytes.size - 3};
    if (bytes.size > 0 && memchr(bytes.data, '\0', bytes.size))
        return stw_bad_data("it is not .npy, .npz, IDX or TFRecord, and it contains zero bytes, so "
                            "it is not CSV in UTF-8, or in UTF-16 with a byte order mark; convert "
                            "it, or export a tf.data dataset with the model");
    out->bytes = bytes;
    /* Excel may start a file with "sep=;". The rest of that line is read as a blank row. */
    if (bytes.size > 5 && stw_starts_with(bytes, "sep=") && strchr("\t;,|: ", bytes.data[4])) {
        out->bytes = (stw_bytes){bytes.data + 5, bytes.size - 5};
        out->delimiter = bytes.data[4];
    }
    return NULL;
}

/* Takes `cause`, and prefixes its message with the cell's position and contents. */
static stw_status *at_cell(const csv_reader *reader, const stw_csv_row *row, size_t column,
                           stw_status *cause) {
    if (!cause) return NULL;
    const stw_csv_row *header = reader->table->layout.header;
    const char *cell = row->cells[column];
    return stw_status_annotate(cause, "line %zu, column %zu%s%s is %s", row->line, column + 1,
                               header ? " " : "",
                               header ? stw_quote(header->cells[column]).text : "",
                               *cell ? stw_quote(cell).text : "empty");
}

static stw_csv_mark *mark_usage(stw_csv_table *table, char mark) {
    return mark == '.' ? &table->point : &table->comma;
}

static stw_status *check_mark(csv_reader *reader, const stw_csv_row *row, size_t column,
                              const stw_csv_number *number) {
    char stated = reader->table->target->options.decimal;
    if (!number->mark || number->mark == stated) return NULL;
    if (stated)
        return stw_bad_data("--decimal says that the decimal mark is '%c'; save the numbers with "
                            "that mark, and with no thousands separator",
                            stated);
    stw_csv_mark *usage = mark_usage(reader->table, number->mark);
    if (!number->may_group) usage->decimal = usage->picked_decimal = true;
    if (!number->may_group || usage->ambiguity) return NULL;
    stw_status *ambiguity =
        stw_bad_data("its '%c' may mark decimals or thousands; give --decimal %c "
                     "for decimals, or save the numbers with no thousands "
                     "separator",
                     number->mark, number->mark);
    usage->ambiguity = stw_in_file(reader->file, at_cell(reader, row, column, ambiguity));
    return NULL;
}

static stw_status *not_a_number(const csv_reader *reader, const char *cell) {
    const stw_data_target *target = reader->table->target;
    bool alone = reader->array->shape.dims[1] == 1;
    return stw_bad_data("expected %s%s; %s --classes %s%s", stw_number_expected(target->dtype).text,
                        strpbrk(cell, "0123456789") ? ", with no unit or thousands separator" : "",
                        alone ? "if the column holds class names, give"
                              : "pick the columns without this one, or turn it into numbers, as",
                        target->input, alone ? "" : " reads only a single column of names");
}

static stw_status *add_missing_number(csv_reader *reader) {
    const stw_data_target *target = reader->table->target;
    stw_array *array = reader->array;
    STW_TRY(stw_check_missing(target->options.missing, !stw_number_is_integer(target->dtype)));
    uint64_t value = 0;
    if (target->options.missing == STW_MISSING_NAN)
        stw_number_convert((stw_encoding){.dtype = STW_FLOAT64}, &(double){NAN}, 1, target->dtype,
                           &value);
    else
        STW_TRY(stw_array_drop_row(array, array->shape.dims[0]));
    return stw_array_add_number(array, &value);
}

static stw_status *add_number(csv_reader *reader, const stw_csv_row *row, size_t column) {
    const char *cell = row->cells[column];
    stw_csv_number number;
    if (!stw_csv_scan_number(cell, &number))
        return stw_csv_is_missing(cell) ? add_missing_number(reader) : not_a_number(reader, cell);
    if (stw_starts_with(number.digits, "n")) return add_missing_number(reader); /* nan */
    STW_TRY(check_mark(reader, row, column, &number));
    uint64_t value;
    STW_TRY(stw_csv_convert_number(&number, reader->array->encoding.dtype, &value));
    return stw_array_add_number(reader->array, &value);
}

static stw_status *add_string(stw_array *array, const char *cell) {
    size_t size = stw_utf8_span(cell);
    if (cell[size]) return stw_bad_data("expected UTF-8; save the file as CSV UTF-8");
    STW_TRY(stw_buffer_reserve(&array->text, size)); /* an empty string needs an address too */
    STW_TRY(stw_buffer_append(&array->text, cell, size));
    return stw_array_add_string(array, size);
}

static stw_status *add_cell(csv_reader *reader, const stw_csv_row *row, size_t column) {
    const stw_data_target *target = reader->table->target;
    stw_array *array = reader->array;
    if (target->classes)
        return stw_classes_add_row(target->classes, row->cells[column], target->options.missing,
                                   array->shape.dims[0], array);
    if (target->dtype == STW_STRING) return add_string(array, row->cells[column]);
    return add_number(reader, row, column);
}

/* Columns that are not picked may still show whether the table's decimal mark is '.' or ','. */
static void note_marks(stw_csv_table *table, const stw_csv_row *row) {
    for (size_t i = 0; i < row->width; i++) {
        stw_csv_number number;
        if (stw_csv_scan_number(row->cells[i], &number) && number.mark && !number.may_group)
            mark_usage(table, number.mark)->decimal = true;
    }
}

/* Returns the error for an ambiguous cell such as 1,234, unless the rest of the table shows that
 * its mark is the decimal mark. If no cell shows which mark that is, `is_default_decimal` decides.
 */
static stw_status *check_ambiguous_mark(const stw_csv_mark *usage, const stw_csv_mark *other,
                                        bool is_default_decimal) {
    bool decimal =
        !other->picked_decimal && (usage->decimal || (is_default_decimal && !other->decimal));
    return decimal || !usage->ambiguity ? NULL : stw_status_clone(usage->ambiguity);
}

static stw_status *check_row(const stw_csv_table *table, const stw_csv_row *row) {
    size_t width = table->layout.width;
    if (row->count < width || row->width > width)
        return stw_bad_data("line %zu has %zu cell(s); expected %zu, as in %s; correct it, or give "
                            "--delimiter if the cells are split wrongly",
                            row->line, row->count < width ? row->count : row->width, width,
                            table->layout.header ? "the header" : "most rows");
    if (width == 1 && row->blank_line && (table->layout.header || table->last_file))
        return stw_bad_data("line %zu is blank, which in a single column may be an empty cell; "
                            "delete it, or write \"\" for an empty cell",
                            row->blank_line);
    return NULL;
}

static bool is_total(const stw_csv_row *row) {
    static const char *const labels[] = {"total", "total:", "totals", "grand total", "sum"};
    for (size_t i = 0; row->width > 1 && i < STW_COUNT(labels); i++)
        if (strcasecmp(row->cells[0], labels[i]) == 0) return true;
    return false;
}

static stw_status *add_row(csv_reader *reader, const stw_csv_row *row) {
    stw_csv_table *table = reader->table;
    STW_TRY(check_row(table, row));
    if (row->width > 0) {
        table->last_file = reader->file;
        table->total_line = is_total(row) ? row->line : 0;
    }
    if (!table->point.decimal && !table->comma.decimal) note_marks(table, row);
    const size_t *columns = (const size_t *)reader->columns.items;
    for (int64_t i = 0; i < reader->array->shape.dims[1]; i++)
        STW_TRY(at_cell(reader, row, columns[i], add_cell(reader, row, columns[i])));
    reader->array->shape.dims[0]++;
    return NULL;
}

static stw_status *visit_row(void *user, const stw_csv_row *row, bool *stop) {
    csv_reader *reader = user;
    const stw_csv_layout *layout = &reader->table->layout;
    *stop = false;
    if (row->count == 1 && !*row->cells[0] && layout->width > 1) return NULL; /* blank */
    /* pandas writes ",,," if all values are missing, and a spreadsheet does for a blank row. */
    const stw_data_options *options = &reader->table->target->options;
    if (row->width == 0 && layout->header && !reader->in_data) return NULL;
    if (row->width == 0 && options->missing == STW_MISSING_REFUSE) {
        reader->empty_line = row->line;
        return NULL;
    }
    if (reader->empty_line && options->counts_rows)
        return stw_bad_data("line %zu has only empty cells, so it may be a row or none; delete it, "
                            "or give it a row of the predictions with --missing drop",
                            reader->empty_line);
    reader->has_rows = true;
    if (!reader->in_data) {
        stw_csv_role role;
        STW_TRY(stw_csv_find_role(layout, row, reader->table->last_file != NULL, &role));
        reader->in_data = role != STW_CSV_TITLE && row->width > 0;
        if (role != STW_CSV_DATA) return NULL;
    }
    return add_row(reader, row);
}

/* The first file speaks for all. */
static stw_status *note_column_names(const csv_reader *reader, size_t width) {
    stw_names *names = reader->table->target->columns;
    const stw_csv_row *header = reader->table->layout.header;
    const size_t *columns = (const size_t *)reader->columns.items;
    if (!names || names->count > 0 || !header) return NULL;
    for (size_t i = 0; i < width; i++)
        STW_TRY(stw_names_add(names, columns[i] < header->count ? header->cells[columns[i]] : ""));
    return NULL;
}

static stw_status *read_rows(csv_reader *reader, stw_csv_text text) {
    const stw_data_target *target = reader->table->target;
    const stw_csv_layout *layout = &reader->table->layout;
    stw_array *array = reader->array;
    if (layout->width == 0) return NULL; /* no file has rows */
    STW_TRY(stw_csv_select(layout, reader->file->selector, &reader->columns));
    int64_t width = (int64_t)(reader->columns.count / sizeof(size_t));
    if (target->classes && width > 1)
        return stw_bad_data("--classes %s needs one column of names; pick it, as FILE:COLUMN",
                            target->input);
    STW_TRY(note_column_names(reader, (size_t)width));
    array->encoding.dtype = target->classes ? STW_INT32 : target->dtype;
    array->shape = (stw_shape){width == 1 ? 1 : 2, {0, width}};
    if (!text.delimiter) text.delimiter = layout->delimiter;
    STW_TRY(stw_csv_each_row(&text, visit_row, reader));
    if (layout->header && reader->has_rows && !reader->in_data)
        return stw_bad_data("it lacks the header that '%s' has; add it", layout->first->path);
    array->values = (char *)array->unpacked.items;
    if (array->encoding.dtype == STW_STRING) stw_array_link_strings(array);
    return NULL;
}

static stw_status *read_waiting_files(stw_csv_table *table) {
    if (table->layout.width == 0 && table->waiting.count > 0)
        STW_TRY(stw_csv_find_layout(table->waiting.items, table->waiting.count,
                                    &table->target->options, &table->layout));
    for (size_t i = 0; i < table->waiting.count; i++) {
        const stw_csv_file *file = &table->waiting.items[i];
        csv_reader reader = {.table = table, .file = file->file, .array = file->array};
        stw_status *status = read_rows(&reader, file->text);
        stw_buffer_free(&reader.columns);
        stw_contents_free(&file->array->file);
        STW_TRY(stw_in_file(file->file, status));
    }
    table->waiting.count = 0;
    return NULL;
}

stw_status *stw_csv_table_add(stw_csv_table *table, const stw_data_file *file, stw_array *array) {
    stw_csv_file added = {.file = file, .array = array};
    STW_TRY(stw_in_file(file, decode(&array->file, &added.text)));
    if (table->target->options.delimiter) added.text.delimiter = table->target->options.delimiter;
    STW_TRY(STW_RESERVE(&table->waiting, 1));
    table->waiting.items[table->waiting.count++] = added;
    table->bytes += added.text.bytes.size;
    return table->bytes < SAMPLE_BYTES ? NULL : read_waiting_files(table);
}

stw_status *stw_csv_table_finish(stw_csv_table *table) {
    STW_TRY(read_waiting_files(table));
    if (table->total_line)
        return stw_in_file(table->last_file,
                           stw_bad_data("line %zu, the last, looks like a row of totals; delete it "
                                        "from each file that has one or, if it is data, move it up",
                                        table->total_line));
    STW_TRY(check_ambiguous_mark(&table->comma, &table->point, false));
    /* Files with semicolons come from locales in which 1.234 means 1234. */
    return check_ambiguous_mark(&table->point, &table->comma, table->layout.delimiter != ';');
}

void stw_csv_table_free(stw_csv_table *table) {
    stw_status_free(table->point.ambiguity);
    stw_status_free(table->comma.ambiguity);
    free(table->waiting.items);
    free(table->layout.header);
    free(table->layout.holds_numbers);
}
