/* Finds a table's title lines and its header. A row is skipped only if it cannot be data. If that
 * is ambiguous, this fails and names the flag that decides it. */
#include <stdlib.h>
#include <string.h>

#include "data/csv.h"

/* Returns the most common row width, or the widest in a tie. Rows without numbers may be titles, so
 * they weigh less. */
static size_t usual_width(const stw_csv_sample *rows) {
    size_t weights[STW_CSV_SAMPLE_ROWS], usual = 0, most = 0;
    for (size_t i = 0; i < rows->count; i++) weights[i] = stw_csv_numbers_in(rows->rows[i]) ? 4 : 1;
    for (size_t i = 0; i < rows->count; i++) {
        size_t width = rows->rows[i]->width, votes = 0;
        for (size_t j = 0; j < rows->count; j++)
            if (rows->rows[j]->width == width) votes += weights[j];
        if (votes < most || (votes == most && width < usual)) continue;
        usual = width;
        most = votes;
    }
    return usual;
}

/* Whether `column` holds mostly numbers from row `first` on. */
static bool numbers_from(const stw_csv_sample *rows, size_t first, size_t column) {
    size_t numbers = 0, words = 0;
    for (size_t i = first; i < rows->count; i++) {
        if (column >= rows->rows[i]->width) continue;
        stw_csv_number number;
        numbers += stw_csv_scan_number(rows->rows[i]->cells[column], &number);
        words += stw_csv_is_word(rows->rows[i]->cells[column]);
    }
    return numbers > 0 && numbers >= words;
}

static bool has_fraction(const stw_csv_row *row) {
    for (size_t i = 0; i < row->width; i++)
        if (strpbrk(row->cells[i], ".,")) return true;
    return false;
}

/* Whether row `top` looks like pandas' default header: 0, 1, 2 and so on. Data may start so too,
 * but rarely above a row with a fraction, or for many columns. */
static bool counts_columns(const stw_csv_sample *rows, size_t top) {
    const stw_csv_row *row = rows->rows[top];
    size_t skipped = row->cells[0][0] == '\0'; /* the empty cell above pandas' index */
    for (size_t i = skipped; i < row->width; i++) {
        char *end;
        if (strtoull(row->cells[i], &end, 10) != i - skipped || *end) return false;
    }
    if ((skipped && row->width > 1) || row->width >= 8) return true;
    const stw_csv_row *next = top + 1 < rows->count ? rows->rows[top + 1] : row;
    return row->width >= 3 && has_fraction(next);
}

static stw_status *ambiguous_header(const stw_csv_row *row, const char *cause) {
    return stw_bad_data("line %zu may be a header or data, as %s; give --header or --no-header",
                        row->line, cause);
}

static stw_status *detect_header(const stw_csv_sample *rows, size_t top, bool *out) {
    const stw_csv_row *row = rows->rows[top];
    const char *name = ""; /* a word above a column of numbers */
    bool any_numbers_below = false;
    for (size_t i = 0; i < row->width && !*name; i++) {
        if (!numbers_from(rows, top + 1, i)) continue;
        any_numbers_below = true;
        if (stw_csv_is_word(row->cells[i])) name = row->cells[i];
    }
    bool has_numbers = stw_csv_numbers_in(row) > 0;
    *out = !has_numbers && (*name || top + 1 == rows->count);
    if (*out) return NULL;
    if (*name)
        return stw_bad_data("line %zu may be a header or data, as it has both numbers and %s above "
                            "numbers; correct that cell, or give --header or --no-header",
                            row->line, stw_quote(name).text);
    if (!has_numbers && !any_numbers_below)
        return ambiguous_header(
            row, "no column holds plain numbers (if cells are split wrongly, see --delimiter)");
    if (counts_columns(rows, top)) return ambiguous_header(row, "it counts 0, 1, 2");
    if (!has_numbers && !*row->cells[0] && numbers_from(rows, top + 1, 0) &&
        stw_csv_words_in(row) > 0)
        return ambiguous_header(row, "its first cell is empty, like the one above pandas' index");
    return NULL;
}

static bool is_comment(const stw_csv_row *row) {
    return strncmp(row->cells[0], "# ", 2) == 0;
}

static bool may_be_title(const stw_csv_layout *layout, const stw_csv_row *row) {
    return row->width < layout->usual_width && stw_csv_numbers_in(row) == 0;
}

/* Returns the width of a table without a header, whose last columns may be empty in most rows. */
static size_t width_of_data(const stw_csv_sample *rows, size_t usual) {
    size_t cells = SIZE_MAX, width = usual;
    for (size_t i = 0; i < rows->count; i++)
        if (rows->rows[i]->width == usual && rows->rows[i]->count < cells)
            cells = rows->rows[i]->count;
    for (size_t i = 0; i < rows->count; i++)
        if (rows->rows[i]->width > width && rows->rows[i]->width <= cells)
            width = rows->rows[i]->width;
    return width;
}

/* Checks the guess that there is no header, and keeps what it takes to check later files. */
static stw_status *confirm_no_header(const stw_csv_sample *rows, size_t top, stw_csv_layout *out) {
    for (size_t i = 0; i < top; i++)
        if (!is_comment(rows->rows[i]))
            return stw_bad_data("line %zu has %zu of the %zu cells that line %zu has, so it may be "
                                "a title, a short header or data; complete it, delete it, or give "
                                "--no-header, --delimiter or --decimal",
                                rows->rows[i]->line, rows->rows[i]->width, out->usual_width,
                                rows->rows[top]->line);
    /* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): a sample's rows have cells */
    if (!(out->holds_numbers = calloc(out->width, sizeof(bool)))) return stw_out_of_memory();
    for (size_t i = 0; i < out->width; i++) out->holds_numbers[i] = numbers_from(rows, top, i);
    return NULL;
}

/* numpy.savetxt() starts its header with "# ". */
static const char *name_in(const stw_csv_row *header, size_t column) {
    return header->cells[column] + (column == 0 && is_comment(header) ? 2 : 0);
}

static stw_status *lay_out(const stw_csv_sample *rows, stw_header stated, stw_csv_layout *out) {
    out->first = rows->first;
    out->usual_width = usual_width(rows);
    size_t top = 0;
    while (top + 1 < rows->count && may_be_title(out, rows->rows[top])) top++;
    const stw_csv_row *row = rows->rows[top];

    bool has_header = stated == STW_HEADER_YES;
    if (stated == STW_HEADER_DETECT) {
        has_header =
            stw_csv_uses_names(rows->first->selector) && stw_csv_numbers_in(row) < row->width;
        if (!has_header) STW_TRY(detect_header(rows, top, &has_header));
    }
    out->width = has_header ? row->width : width_of_data(rows, out->usual_width);
    if (!has_header) return stated == STW_HEADER_NO ? NULL : confirm_no_header(rows, top, out);
    if (!(out->header = stw_csv_row_clone(row))) return stw_out_of_memory();
    out->header->cells[0] = name_in(out->header, 0);
    return NULL;
}

stw_status *stw_csv_find_layout(const stw_csv_file *files, size_t count,
                                const stw_data_options *options, stw_csv_layout *out) {
    STW_TRY(stw_csv_find_delimiter(files, count, options->decimal, &out->delimiter));
    stw_csv_sample rows = {0};
    stw_status *status = stw_csv_take_sample(files, count, out->delimiter, &rows);
    if (!status && rows.count > 0)
        status = stw_in_file(rows.first, lay_out(&rows, options->header, out));
    stw_csv_sample_free(&rows);
    return status;
}

static stw_status *check_header(const stw_csv_layout *layout, const stw_csv_row *row) {
    for (size_t i = 0; i < layout->width || i < row->width; i++) {
        const char *found = i < row->width ? name_in(row, i) : "";
        const char *expected = i < layout->width ? layout->header->cells[i] : "";
        if (strcmp(found, expected) == 0) continue;
        return stw_bad_data("line %zu is not the header of '%s': column %zu is %s, and there it is "
                            "%s; every file needs the same header",
                            row->line, layout->first->path, i + 1, stw_quote(found).text,
                            stw_quote(expected).text);
    }
    return NULL;
}

/* In a column of text, a header that only a later file has would pass for a row. */
static stw_status *check_not_header(const stw_csv_layout *layout, const stw_csv_row *row) {
    if (!layout->holds_numbers) return NULL;
    for (size_t i = 0; i < layout->width && i < row->width; i++)
        if (layout->holds_numbers[i] && stw_csv_is_word(row->cells[i]) &&
            stw_csv_numbers_in(row) == 0)
            return stw_bad_data("line %zu looks like a header, but '%s' has none; give a header to "
                                "every file or to none, or give --no-header if it is data",
                                row->line, layout->first->path);
    return NULL;
}

stw_status *stw_csv_find_role(const stw_csv_layout *layout, const stw_csv_row *row, bool after_data,
                              stw_csv_role *out) {
    *out = STW_CSV_TITLE;
    if (layout->header) {
        if (may_be_title(layout, row)) return NULL;
        *out = STW_CSV_HEADER;
        return check_header(layout, row);
    }
    /* After data, a row with all its cells is data, as it would be within one file. */
    bool may_be_data = after_data && row->count >= layout->width;
    if (is_comment(row) && may_be_title(layout, row) && !may_be_data) return NULL;
    *out = STW_CSV_DATA;
    return after_data ? check_not_header(layout, row) : NULL;
}
