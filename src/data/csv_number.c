/* Parses CSV cells as numbers, with '.' or ',' as the decimal mark, whatever the locale. */
#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "data/csv.h"
#include "data/missing.h"
#include "data/number.h"

enum { LENGTH_LIMIT = 400 }; /* the largest double, written out, fits */

static const char *skip_digits(const char *at) {
    while (*at >= '0' && *at <= '9') at++;
    return at;
}

static const char *skip_sign(const char *at) {
    return at + (*at == '-' || *at == '+');
}

static const char *skip_padding(const char *at) {
    static const char no_break_space[] = "\xc2\xa0";
    for (;;) {
        if (*at == ' ' || *at == '\t')
            at++;
        else if (*at == no_break_space[0] && at[1] == no_break_space[1])
            at += 2;
        else
            return at;
    }
}

static bool scan_word(const char *start, stw_csv_number *out) {
    static const char *const words[][2] = {
        {"true", "1"},  {"false", "0"},   {"nan", "nan"},      {"-nan", "nan"},
        {"inf", "inf"}, {"-inf", "-inf"}, {"infinity", "inf"}, {"-infinity", "-inf"},
    };
    for (size_t i = 0; i < STW_COUNT(words); i++) {
        size_t size = strlen(words[i][0]);
        if (strncasecmp(start, words[i][0], size) != 0 || *skip_padding(start + size)) continue;
        *out = (stw_csv_number){.digits = {words[i][1], strlen(words[i][1])}};
        return true;
    }
    return false;
}

bool stw_csv_scan_number(const char *cell, stw_csv_number *out) {
    const char *start = skip_padding(cell), *first = skip_sign(start), *at = skip_digits(first);
    ptrdiff_t before = at - first, after = 0;
    *out = (stw_csv_number){0};
    if (*at == '.' || *at == ',') {
        out->mark = *at++;
        after = skip_digits(at) - at;
        at += after;
    }
    if (before + after == 0) return scan_word(start, out);
    if (*at == 'e' || *at == 'E') {
        const char *exponent = skip_sign(at + 1);
        if ((at = skip_digits(exponent)) == exponent) return false;
    } else {
        out->whole = !out->mark;
        out->may_group = before >= 1 && before <= 3 && *first != '0' && after == 3;
    }
    out->digits = (stw_bytes){start, (size_t)(at - start)};
    return !*skip_padding(at) && out->digits.size < LENGTH_LIMIT;
}

static bool is_number(const char *cell) {
    stw_csv_number number;
    return stw_csv_scan_number(cell, &number);
}

size_t stw_csv_numbers_in(const stw_csv_row *row) {
    size_t count = 0;
    for (size_t i = 0; i < row->width; i++) count += is_number(row->cells[i]);
    return count;
}

bool stw_csv_is_missing(const char *cell) {
    cell = skip_padding(cell);
    return stw_spells_missing(cell) || strcmp(cell, "?") == 0;
}

bool stw_csv_is_word(const char *cell) {
    static const char *const any_case[] = {"-", "NA", "N/A", "#N/A", "null", "None"};
    for (size_t i = 0; i < STW_COUNT(any_case); i++)
        if (strcasecmp(cell, any_case[i]) == 0) return false;
    return !stw_csv_is_missing(cell) && !is_number(cell);
}

size_t stw_csv_words_in(const stw_csv_row *row) {
    size_t count = 0;
    for (size_t i = 0; i < row->width; i++) count += stw_csv_is_word(row->cells[i]);
    return count;
}

static stw_status *store(stw_dtype from, const void *value, stw_dtype to, void *out) {
    stw_encoding encoding = {.dtype = from};
    if (stw_number_find_misfit(encoding, value, 1, to) == 0)
        return stw_bad_data("expected %s", stw_number_expected(to).text);
    stw_number_convert(encoding, value, 1, to, out);
    return NULL;
}

static stw_status *parse_real(const stw_csv_number *number, double *out) {
    char text[LENGTH_LIMIT];
    memcpy(text, number->digits.data, number->digits.size);
    text[number->digits.size] = '\0';
    if (number->mark == ',') text[strcspn(text, ",")] = '.';
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* a constant, in glibc and musl */
    if (!plain) return stw_out_of_memory();
    *out = strtod_l(text, NULL, plain);
    freelocale(plain);
    return NULL;
}

stw_status *stw_csv_convert_number(const stw_csv_number *number, stw_dtype to, void *out) {
    const char *text = number->digits.data;
    if (number->whole && (text[0] != '-' || stw_number_is_integer(to))) { /* a float keeps -0 */
        errno = 0;
        uint64_t bits = strtoull(text, NULL, 10);
        if (text[0] == '-') bits = (uint64_t)strtoll(text, NULL, 10);
        if (errno == 0) return store(text[0] == '-' ? STW_INT64 : STW_UINT64, &bits, to, out);
    }
    double real = 0;
    STW_TRY(parse_real(number, &real));
    /* From 2^53 on, a double may have lost digits, as a spreadsheet's 1.23457E+17 has. */
    if (stw_number_is_integer(to) && fabs(real) >= 0x1p53)
        return stw_bad_data("expected %s, in plain digits", stw_number_expected(to).text);
    return store(STW_FLOAT64, &real, to, out);
}
