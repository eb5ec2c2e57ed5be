/* Finds the delimiter of a table whose files do not state one. */
#include <string.h>
#include <strings.h>

#include "data/csv.h"

/* Returns the most rows that split into the same number of cells, or 0 if too few rows split at
 * all. */
static size_t regularity(const stw_csv_sample *rows) {
    size_t best = 0, split = 0;
    for (size_t i = 0; i < rows->count; i++) {
        size_t count = rows->rows[i]->count, same = 0;
        if (count == 1) continue;
        split += stw_csv_numbers_in(rows->rows[i]) ? 4 : 1;
        for (size_t j = 0; j < rows->count; j++) same += rows->rows[j]->count == count;
        if (same > best) best = same;
    }
    return 2 * split >= rows->count ? best : 0;
}

/* Whether the selector starts as the first line does, so that its spaces are part of a name. */
static bool picks_first_line(const stw_csv_sample *rows) {
    const char *selector = rows->first->selector, *word = rows->rows[0]->cells[0];
    size_t size = strlen(word);
    return selector && strncasecmp(selector, word, size) == 0 && selector[size] == ' ';
}

/* Whether spaces are the delimiter. Text has spaces too, so this requires numbers, with at most one
 * column of words beside them. */
static bool spaces_split(const stw_csv_sample *rows) {
    const stw_csv_row *last = rows->rows[rows->count - 1];
    if (last->count > 1 && stw_csv_numbers_in(last) == last->count) return true;
    size_t words = stw_csv_words_in(last);
    return words <= 1 && last->count >= words + 2 && regularity(rows) == rows->count &&
           !picks_first_line(rows);
}

static stw_status *score(const stw_csv_file *files, size_t count, char delimiter, size_t *out) {
    stw_csv_sample rows = {0};
    stw_status *status = stw_csv_take_sample(files, count, delimiter, &rows);
    *out = regularity(&rows);
    if (*out > 0 && delimiter == ' ' && !spaces_split(&rows)) *out = 0;
    stw_csv_sample_free(&rows);
    /* Quotes seem stray with the wrong delimiter. */
    return stw_status_ignore(status, STW_CODE_BIT(STW_INVALID_ARGUMENT));
}

static bool has_quotes(const stw_csv_file *files, size_t count) {
    for (size_t i = 0; i < count; i++) {
        stw_bytes text = files[i].text.bytes;
        if (text.size > 0 && memchr(text.data, '"', text.size)) return true;
    }
    return false;
}

stw_status *stw_csv_find_delimiter(const stw_csv_file *files, size_t count, char decimal,
                                   char *out) {
    for (size_t i = 0; i < count; i++)
        if ((*out = files[i].text.delimiter)) return NULL;
    /* A comma can be both the decimal mark and the delimiter only with quotes. */
    bool commas_split = decimal != ',' || has_quotes(files, count);
    *out = commas_split ? ',' : ';';
    size_t best = 0, points;
    /* In a tie the first candidate wins, since cells hold commas more often than tabs or
     * semicolons. */
    for (const char *candidate = commas_split ? "\t;,| " : "\t;| "; *candidate; candidate++) {
        if (*candidate == ' ' && best > 0) break;
        STW_TRY(score(files, count, *candidate, &points));
        if (points <= best) continue;
        best = points;
        *out = *candidate;
    }
    return NULL;
}
