/* Finds the delimiter, the titles and the header. A row is passed over only if it cannot be data;
 * in doubt, this fails and says how to remove the doubt. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "data/csv.h"

enum { SAMPLE_ROWS = 100 };

typedef struct {
    stw_csv_row *rows[SAMPLE_ROWS];
    size_t count, cells;
} sample;

static stw_status *keep_row(void *user, const stw_csv_row *row, bool *stop) {
    sample *rows = user;
    if (!(rows->rows[rows->count] = stw_csv_row_clone(row))) return stw_out_of_memory();
    rows->cells += row->count;
    *stop = ++rows->count == SAMPLE_ROWS || rows->cells > 4 * STW_CSV_MAX_COLUMNS;
    return NULL;
}

static void free_sample(sample *rows) {
    for (size_t i = 0; i < rows->count; i++) free(rows->rows[i]);
}

static bool is_number(const char *cell) {
    stw_csv_number number;
    return stw_csv_scan_number(cell, &number);
}

static size_t numbers_in(const stw_csv_row *row) {
    size_t count = 0;
    for (size_t i = 0; i < row->width; i++) count += is_number(row->cells[i]);
    return count;
}

/* The most common width, or the widest such. Short rows without numbers may be titles, so they
 * count for little. */
static size_t usual_width(const sample *rows) {
    size_t weights[SAMPLE_ROWS], usual = 0, most = 0;
    for (size_t i = 0; i < rows->count; i++) weights[i] = numbers_in(rows->rows[i]) ? 4 : 1;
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

/* How many rows split into the same number of cells, if most rows split at all. */
static size_t regularity(const sample *rows) {
    size_t best = 0, split = 0;
    for (size_t i = 0; i < rows->count; i++) {
        size_t count = rows->rows[i]->count, same = 0;
        if (count == 1) continue;
        split += numbers_in(rows->rows[i]) ? 4 : 1;
        for (size_t j = 0; j < rows->count; j++) same += rows->rows[j]->count == count;
        if (same > best) best = same;
    }
    return 2 * split >= rows->count ? best : 0;
}

static stw_status *find_delimiter(stw_csv_text *text) {
    size_t best = 0;
    text->delimiter = ',';
    /* Of equals the first wins, as cells hold commas more often than tabs or semicolons. */
    for (const char *candidate = "\t;,| "; *candidate; candidate++) {
        if (*candidate == ' ' && best > 0) break;
        stw_csv_text trial = {text->bytes, text->first_line, *candidate};
        sample rows = {0};
        stw_status *status = stw_csv_each_row(&trial, keep_row, &rows);
        size_t score = regularity(&rows);
        const stw_csv_row *last = score ? rows.rows[rows.count - 1] : NULL;
        if (score > best &&
            (*candidate != ' ' || (last->count > 1 && numbers_in(last) == last->count))) {
            best = score;
            text->delimiter = *candidate;
        }
        free_sample(&rows);
        if (stw_status_code(status) == STW_RESOURCE_EXHAUSTED) return status;
        stw_status_free(status); /* quotes seem stray with the wrong delimiter */
    }
    return NULL;
}

static bool may_be_name(const char *cell) {
    static const char *const missing[] = {"", "-", "?", "NA", "N/A", "#N/A", "null", "None"};
    for (size_t i = 0; i < sizeof missing / sizeof *missing; i++)
        if (strcasecmp(cell, missing[i]) == 0) return false;
    return !is_number(cell);
}

static bool numbers_below(const sample *rows, size_t top, size_t column) {
    size_t numbers = 0, words = 0;
    for (size_t i = top + 1; i < rows->count; i++) {
        if (column >= rows->rows[i]->width) continue;
        numbers += is_number(rows->rows[i]->cells[column]);
        words += may_be_name(rows->rows[i]->cells[column]);
    }
    return numbers > 0 && numbers >= words;
}

/* pandas names columns 0, 1, 2 and so on. Data may start so too, but hardly above fractions, or
 * for long. */
static bool counts_columns(const sample *rows, size_t top) {
    const stw_csv_row *row = rows->rows[top];
    size_t skipped = row->cells[0][0] == '\0'; /* above its index */
    for (size_t i = skipped; i < row->width; i++) {
        char *end;
        if (strtoull(row->cells[i], &end, 10) != i - skipped || *end) return false;
    }
    if ((skipped && row->width > 1) || row->width >= 8) return true;
    const stw_csv_row *next = top + 1 < rows->count ? rows->rows[top + 1] : row;
    return row->width >= 3 && strpbrk(next->cells[0], ".,");
}

static stw_status *judge_header(const sample *rows, size_t top, bool *out) {
    const stw_csv_row *row = rows->rows[top];
    const char *name = ""; /* a word above a column of numbers */
    bool any_numbers_below = false;
    for (size_t i = 0; i < row->width && !*name; i++) {
        if (!numbers_below(rows, top, i)) continue;
        any_numbers_below = true;
        if (may_be_name(row->cells[i])) name = row->cells[i];
    }
    bool has_numbers = numbers_in(row) > 0;
    *out = !has_numbers && (*name || top + 1 == rows->count);
    if (*out) return NULL;
    if (*name)
        return stw_bad_data("line %zu may be a header or data, as it has both numbers and %s above "
                            "numbers; correct that cell, or pick the columns by name",
                            row->line, stw_quote(name).text);
    if (!has_numbers && !any_numbers_below)
        return stw_bad_data("line %zu may be a header or data, as no column holds plain numbers; "
                            "pick the columns by name, and add a header if there is none",
                            row->line);
    if (counts_columns(rows, top))
        return stw_bad_data("line %zu may be a header or data, as it counts 0, 1, 2; replace it "
                            "with names if it is a header, or else add a header above it",
                            row->line);
    return NULL;
}

static bool is_comment(const stw_csv_row *row) {
    return strncmp(row->cells[0], "# ", 2) == 0;
}

static stw_status *lay_out(const sample *rows, bool named, stw_csv_layout *out) {
    if (rows->count == 0) return stw_bad_data("it has no rows");
    size_t top = 0, width = usual_width(rows);
    while (rows->rows[top]->width < width && numbers_in(rows->rows[top]) == 0) top++;
    const stw_csv_row *row = rows->rows[top];

    bool has_header = named && numbers_in(row) < row->width;
    if (!has_header) STW_TRY(judge_header(rows, top, &has_header));
    for (size_t i = 0; !has_header && i < top; i++)
        if (!is_comment(rows->rows[i]))
            return stw_bad_data("line %zu has %zu of the %zu cells that line %zu has, so it may be "
                                "a title, a short header or damaged data; complete it or delete it",
                                rows->rows[i]->line, rows->rows[i]->width, width, row->line);

    out->width = has_header ? row->width : width;
    out->data_line = row->line + has_header;
    if (!has_header) return NULL;
    if (!(out->header = stw_csv_row_clone(row))) return stw_out_of_memory();
    if (is_comment(row)) out->header->cells[0] += 2; /* as numpy.savetxt() writes it */
    return NULL;
}

stw_status *stw_csv_find_layout(stw_csv_text *text, bool named, stw_csv_layout *out) {
    *out = (stw_csv_layout){0};
    if (!text->delimiter) STW_TRY(find_delimiter(text));
    sample rows = {0};
    stw_status *status = stw_csv_each_row(text, keep_row, &rows);
    if (!status) status = lay_out(&rows, named, out);
    free_sample(&rows);
    return status;
}
