/* The parts of the CSV reader. All are thread-safe, but a table is for one thread. */
#ifndef STW_DATA_CSV_H
#define STW_DATA_CSV_H

#include "data/array.h"
#include "data/files.h"

#define STW_CSV_MAX_COLUMNS 1000000

/* csv_rows.c: text to rows. */

typedef struct stw_csv_text {
    stw_bytes bytes; /* UTF-8 */
    char delimiter;  /* a space stands for any run of spaces */
} stw_csv_text;

/* A line that is not blank. Its width is 0 if it has only delimiters. */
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

/* csv_sample.c: the first rows of a table, which may lie in several files. */

typedef struct stw_csv_file {
    const stw_data_file *file;
    stw_csv_text text; /* the delimiter is 0 unless the user or the file has stated it */
    stw_array *array;  /* owns the text, and gets the rows */
} stw_csv_file;

enum { STW_CSV_SAMPLE_ROWS = 100 };

/* Starts as zeros. */
typedef struct stw_csv_sample {
    stw_csv_row *rows[STW_CSV_SAMPLE_ROWS];
    size_t count;
    const stw_data_file *first; /* the file of the first row */
} stw_csv_sample;

/* Leaves out empty rows, and the titles and header that later files repeat. `delimiter` is for the
 * files that state none. After a failure, the sample has the rows before it. */
STW_MUST_USE stw_status *stw_csv_take_sample(const stw_csv_file *files, size_t count,
                                             char delimiter, stw_csv_sample *out);
void stw_csv_sample_free(stw_csv_sample *sample);

/* csv_delimiter.c */

/* Gives the delimiter that a file states, or else the one that splits the first rows most evenly.
 */
STW_MUST_USE stw_status *stw_csv_find_delimiter(const stw_csv_file *files, size_t count,
                                                char decimal, char *out);

/* csv_layout.c: where the table is, judged by its first rows. */

/* The caller frees `header` and `holds_numbers`, after a failure too. */
typedef struct stw_csv_layout {
    char delimiter;
    size_t width;               /* 0 if there are no rows */
    size_t usual_width;         /* a title is narrower */
    stw_csv_row *header;        /* NULL if there is none */
    bool *holds_numbers;        /* for each column; NULL unless "no header" was guessed */
    const stw_data_file *first; /* the file of the first row */
} stw_csv_layout;

STW_MUST_USE stw_status *stw_csv_find_layout(const stw_csv_file *files, size_t count,
                                             const stw_data_options *options, stw_csv_layout *out);

typedef enum stw_csv_role { STW_CSV_TITLE, STW_CSV_HEADER, STW_CSV_DATA } stw_csv_role;

/* Classifies a row that has only titles above it in its file. Fails if the file does not start as
 * the first file does. `after_data` says that an earlier file had rows of data. */
STW_MUST_USE stw_status *stw_csv_find_role(const stw_csv_layout *layout, const stw_csv_row *row,
                                           bool after_data, stw_csv_role *out);

/* csv_columns.c: which columns the user picked. */

bool stw_csv_uses_names(const char *selector);

/* Adds the size_t index of each column to `out`; of all columns if `selector` is NULL. */
STW_MUST_USE stw_status *stw_csv_select(const stw_csv_layout *layout, const char *selector,
                                        stw_buffer *out);

/* csv_number.c: cells to numbers, whatever the locale. */

typedef struct stw_csv_number {
    stw_bytes digits; /* the cell without padding */
    char mark;        /* the decimal '.' or ',', or 0 */
    bool may_group;   /* the mark may also separate thousands, as in 1,234 */
    bool whole;       /* a sign and digits alone */
} stw_csv_number;

/* Whether the cell is a number. That includes nan, inf, true and false. */
bool stw_csv_scan_number(const char *cell, stw_csv_number *out);

/* How many of the row's cells are numbers, and how many are words. */
size_t stw_csv_numbers_in(const stw_csv_row *row);
size_t stw_csv_words_in(const stw_csv_row *row);

/* Whether the cell stands for a missing value, in a column of numbers. */
bool stw_csv_is_missing(const char *cell);

/* Whether the cell is neither a number nor anything that may stand for a missing one. */
bool stw_csv_is_word(const char *cell);

/* Converts the number to the type `to`, or fails with a message that says what was expected. */
STW_MUST_USE stw_status *stw_csv_convert_number(const stw_csv_number *number, stw_dtype to,
                                                void *out);

/* csv.c: the CSV files of one input. */

/* How the table uses '.' or ',' in numbers. */
typedef struct stw_csv_mark {
    bool decimal;          /* some cell, like 2,5, can only have it as a decimal mark */
    bool picked_decimal;   /* such a cell is in a picked column */
    stw_status *ambiguity; /* the error for the first picked cell like 1,234 */
} stw_csv_mark;

/* Starts as zeros, except for `target`. */
typedef struct stw_csv_table {
    const stw_data_target *target;
    STW_ARRAY(stw_csv_file) waiting;
    size_t bytes; /* of all files so far */
    stw_csv_layout layout;
    stw_csv_mark point, comma;
    const stw_data_file *last_file; /* of the latest row of data */
    size_t total_line;              /* that row's line if it looks like totals, or 0 */
} stw_csv_table;

/* Adds the file whose bytes are array->file. The array has its rows once the table is finished.
 * Errors name the file. */
STW_MUST_USE stw_status *stw_csv_table_add(stw_csv_table *table, const stw_data_file *file,
                                           stw_array *array);
STW_MUST_USE stw_status *stw_csv_table_finish(stw_csv_table *table);
void stw_csv_table_free(stw_csv_table *table);

#endif
