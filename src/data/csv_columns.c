/* Parses the COLUMNS of FILE:COLUMNS: a comma-separated list of names, numbers from 1, and ranges
 * FIRST-LAST of either. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "data/csv.h"

/* The columns that an item of the list matches. It is valid only if `readings`, the number of ways
 * to interpret the item, is 1. */
typedef struct {
    size_t readings, first, last;
} match;

bool stw_csv_uses_names(const char *selector) {
    return selector && selector[strspn(selector, "0123456789,- ")];
}

static stw_bytes trimmed(const char *start, const char *end) {
    while (start < end && *start == ' ') start++;
    while (start < end && end[-1] == ' ') end--;
    return (stw_bytes){start, (size_t)(end - start)};
}

static match find_name(const stw_csv_layout *layout, stw_bytes name,
                       int (*compare)(const char *, const char *, size_t)) {
    match found = {0};
    for (size_t i = 0; layout->header && name.size > 0 && i < layout->width; i++) {
        const char *start = layout->header->cells[i];
        stw_bytes cell = trimmed(start, start + strlen(start));
        if (cell.size == name.size && compare(cell.data, name.data, name.size) == 0)
            found = (match){found.readings + 1, i, i};
    }
    return found;
}

static match find_column(const stw_csv_layout *layout, stw_bytes word) {
    match found = find_name(layout, word, strncmp);
    if (found.readings == 0) found = find_name(layout, word, strncasecmp);
    if (word.size == 0 || strspn(word.data, "0123456789") != word.size) return found;
    size_t index = strtoull(word.data, NULL, 10) - 1;
    if (index >= layout->width || (found.readings == 1 && found.first == index)) return found;
    /* Under a header such as 0,1,2 a number means the position, or every number would be ambiguous.
     */
    if (found.readings > 0 && stw_csv_words_in(layout->header) == 0) found.readings = 0;
    return (match){found.readings + 1, index, index};
}

/* A name may itself contain '-', so each dash is tried as the range's separator. */
static match find_item(const stw_csv_layout *layout, stw_bytes item) {
    match found = find_column(layout, item);
    if (found.readings > 0) return found;
    const char *end = item.data + item.size;
    for (const char *dash = item.data; dash < end; dash++) {
        if (*dash != '-') continue;
        match first = find_column(layout, trimmed(item.data, dash));
        match last = dash + 1 == end ? (match){1, .last = layout->width - 1}
                                     : find_column(layout, trimmed(dash + 1, end));
        size_t readings = first.readings * last.readings;
        if (readings > 0) found = (match){found.readings + readings, first.first, last.last};
    }
    return found;
}

static stw_status *unknown_column(const stw_csv_layout *layout, stw_bytes item) {
    if (!layout->header)
        return stw_bad_data("it has no column '%.*s'; it has no header, and columns 1 to %zu; if "
                            "that is wrong, give --header or --delimiter",
                            (int)item.size, item.data, layout->width);
    stw_phrase names = {0};
    for (size_t i = 0; i < layout->width; i++) stw_list_name(&names, layout->header->cells[i]);
    return stw_bad_data("it has no column '%.*s'; line %zu names columns 1 to %zu: %s",
                        (int)item.size, item.data, layout->header->line, layout->width, names.text);
}

static stw_status *add_columns(match found, stw_buffer *out) {
    for (size_t i = found.first; i <= found.last; i++)
        STW_TRY(stw_buffer_append(out, &i, sizeof i));
    return NULL;
}

stw_status *stw_csv_select(const stw_csv_layout *layout, const char *selector, stw_buffer *out) {
    if (!selector) return add_columns((match){.last = layout->width - 1}, out);
    match whole = find_name(layout, (stw_bytes){selector, strlen(selector)}, strncmp);
    if (whole.readings == 1 && strchr(selector, ',')) return add_columns(whole, out);

    for (const char *start = selector;;) {
        const char *end = strchrnul(start, ',');
        stw_bytes item = trimmed(start, end);
        match found = find_item(layout, item);
        if (found.readings == 0) return unknown_column(layout, item);
        if (found.readings > 1)
            return stw_bad_data("'%.*s' could mean more than one column; pick it by number, or "
                                "rename it in the header",
                                (int)item.size, item.data);
        if (found.first > found.last)
            return stw_bad_data("the range '%.*s' runs backwards, from column %zu to %zu",
                                (int)item.size, item.data, found.first + 1, found.last + 1);
        STW_TRY(add_columns(found, out));
        if (!*end) return NULL;
        start = end + 1;
    }
}
