/* Splits text into rows with line numbers. libcsv reports only cells and line ends. */
#include <csv.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "data/csv.h"

enum { CHUNK = 16 << 10, CELL_LIMIT = 16 << 20 };

typedef struct {
    char delimiter;
    stw_csv_visit *visit;
    void *user;
    stw_status *status;
    bool stop;

    size_t line;
    bool after_return;
    stw_csv_row row;
    stw_buffer text;  /* the row's cells, each with a NUL */
    stw_buffer cells; /* pointers to them */
} row_reader;

static stw_status *add_cell(row_reader *reader, const char *cell, size_t size) {
    if (reader->row.count == STW_CSV_MAX_COLUMNS)
        return stw_bad_data("line %zu has more than the limit of %d columns", reader->row.line,
                            STW_CSV_MAX_COLUMNS);
    STW_TRY(stw_buffer_reserve(&reader->text, size + 1));
    char *out = (char *)reader->text.items + reader->text.count;
    for (size_t i = 0; i < size; i++) {
        char c = cell[i];
        if (c == '\r' && i + 1 < size && cell[i + 1] == '\n') continue;
        if (c == '\r') c = '\n';
        reader->line += c == '\n';
        *out++ = c;
    }
    *out++ = '\0';
    reader->text.count = (size_t)(out - (char *)reader->text.items);
    reader->row.count++;
    if (size > 0) reader->row.width = reader->row.count;
    return NULL;
}

static void on_cell(void *cell, size_t size, void *user) {
    row_reader *reader = user;
    if (reader->status || reader->stop) return;
    /* numpy.savetxt() starts its header with "# ". */
    bool filler = size == 0 || (reader->row.count == 0 && size == 1 && *(char *)cell == '#');
    if (reader->delimiter != ' ' || !filler) reader->status = add_cell(reader, cell, size);
}

static stw_status *visit_row(row_reader *reader) {
    stw_csv_row *row = &reader->row;
    STW_TRY(stw_buffer_reserve(&reader->cells, row->count * sizeof *row->cells));
    row->cells = (const char **)reader->cells.items;
    const char *cell = (char *)reader->text.items;
    for (size_t i = 0; i < row->count; i++, cell += strlen(cell) + 1) row->cells[i] = cell;
    return reader->visit(reader->user, row, &reader->stop);
}

static void on_line_end(int end, void *user) {
    row_reader *reader = user;
    if (reader->status || reader->stop) return;
    bool second_half = end == '\n' && reader->after_return && reader->row.count == 0;
    reader->after_return = end == '\r';
    if (second_half) return;
    if (reader->row.count == 1) reader->row.width = 1; /* "" is a cell, though an empty one */
    bool blank = reader->row.width == 0;
    if (reader->row.count > 0) reader->status = visit_row(reader);
    reader->row = (stw_csv_row){.blank_line = blank ? reader->row.line : 0, .line = ++reader->line};
    reader->text.count = 0;
}

static int is_space(unsigned char c) {
    return c == ' ';
}

static int is_tab(unsigned char c) {
    return c == '\t';
}

static stw_status *parse_error(struct csv_parser *parser, size_t line) {
    if (csv_error(parser) != CSV_EPARSE) return stw_out_of_memory();
    return stw_bad_data("line %zu has a stray or unclosed quote; put a cell that contains quotes "
                        "in quotes, and double those within it",
                        line);
}

static stw_status *parse(struct csv_parser *parser, stw_bytes bytes, row_reader *reader) {
    for (size_t offset = 0; offset < bytes.size; offset += CHUNK) {
        size_t size = MIN(bytes.size - offset, CHUNK);
        size_t parsed = csv_parse(parser, bytes.data + offset, size, on_cell, on_line_end, reader);
        if (reader->status || reader->stop) return reader->status;
        if (parsed < size) return parse_error(parser, reader->line);
        if (csv_get_buffer_size(parser) > CELL_LIMIT)
            return stw_bad_data(
                "line %zu has an unclosed quote, or a cell past the limit of 16 MiB", reader->line);
    }
    if (csv_fini(parser, on_cell, on_line_end, reader) != 0)
        return parse_error(parser, reader->line);
    return reader->status;
}

stw_status *stw_csv_each_row(const stw_csv_text *text, stw_csv_visit *visit, void *user) {
    struct csv_parser parser;
    /* Strict, because otherwise a stray quote swallows the rows after it. */
    if (csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL) != 0)
        return stw_out_of_memory();
    csv_set_blk_size(&parser, CHUNK);
    csv_set_delim(&parser, (unsigned char)text->delimiter);
    if (text->delimiter == '\t') csv_set_space_func(&parser, is_space);
    if (text->delimiter == ' ') csv_set_space_func(&parser, is_tab);

    row_reader reader = {
        .delimiter = text->delimiter, .visit = visit, .user = user, .line = 1, .row.line = 1};
    stw_status *status = parse(&parser, text->bytes, &reader);
    csv_free(&parser);
    stw_buffer_free(&reader.text);
    stw_buffer_free(&reader.cells);
    return status;
}

stw_csv_row *stw_csv_row_clone(const stw_csv_row *row) {
    size_t size = sizeof *row + row->count * sizeof *row->cells;
    for (size_t i = 0; i < row->count; i++) size += strlen(row->cells[i]) + 1;
    stw_csv_row *copy = malloc(size);
    if (!copy) return NULL;
    *copy = *row;
    copy->cells = (const char **)(copy + 1);
    char *text = (char *)(copy->cells + row->count);
    for (size_t i = 0; i < row->count; i++) {
        copy->cells[i] = text;
        text = stpcpy(text, row->cells[i]) + 1;
    }
    return copy;
}
