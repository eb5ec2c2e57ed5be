/* The parts of the CSV reader. None keeps state between calls, so all are thread-safe. */
#ifndef STW_DATA_CSV_H
#define STW_DATA_CSV_H

#include "data/text.h"

#define STW_CSV_MAX_COLUMNS 1000000

/* csv_rows.c: text to rows. */

typedef struct stw_csv_text {
    stw_bytes bytes; /* UTF-8 */
    size_t first_line;
    char delimiter; /* a space stands for any run of spaces */
} stw_csv_text;

/* A row that is not blank. */
typedef struct stw_csv_row {
    size_t line;       /* where it starts, from 1 */
    size_t blank_line; /* one between it and the row before, or 0 */
    size_t count;
    size_t width; /* the count without empty cells at the end */
    const char **cells;
} stw_csv_row;

/* The row is lent for the call. Setting *stop ends the reading. */
typedef stw_status *stw_csv_visit(void *user, const stw_csv_row *row, bool *stop);

STW_MUST_USE stw_status *stw_csv_each_row(const stw_csv_text *text, stw_csv_visit *visit,
                                          void *user);

/* Makes a copy in one block, which the caller frees. NULL without memory. */
stw_csv_row *stw_csv_row_clone(const stw_csv_row *row);

/* csv_layout.c: where the table is, judged by its first rows. */

typedef struct stw_csv_layout {
    size_t width;
    size_t data_line;    /* rows before this line are titles or the header */
    stw_csv_row *header; /* NULL if there is none; the caller frees it */
} stw_csv_layout;

/* Also sets the delimiter, if it is 0. `named` says that the user picked columns by name. */
STW_MUST_USE stw_status *stw_csv_find_layout(stw_csv_text *text, bool named, stw_csv_layout *out);

/* csv_columns.c: which columns the user picked. */

bool stw_csv_uses_names(const char *selector);

/* Adds the size_t index of each column to `out`; of all columns if `selector` is NULL. */
STW_MUST_USE stw_status *stw_csv_select(const stw_csv_layout *layout, const char *selector,
                                        stw_buffer *out);

/* csv_number.c: cells to numbers, whatever the locale. */

typedef struct stw_csv_number {
    stw_bytes digits; /* the cell without padding */
    char mark;        /* the decimal '.' or ',', or 0 */
    bool may_group;   /* as in 1,234 the mark could as well separate thousands */
    bool whole;       /* a sign and digits alone */
} stw_csv_number;

/* Whether the cell is a number. That includes nan, inf, true and false. */
bool stw_csv_scan_number(const char *cell, stw_csv_number *out);

/* Writes the number as a `to`, or fails with what was expected. */
STW_MUST_USE stw_status *stw_csv_convert_number(const stw_csv_number *number, stw_dtype to,
                                                void *out);

#endif
