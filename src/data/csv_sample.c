/* The first rows of a table, as they would be if its files were one. */
#include <stdlib.h>
#include <string.h>

#include "data/csv.h"

typedef struct {
    stw_csv_sample *sample;
    size_t cells;
    bool full;
    size_t first_file_rows; /* 0 while it is in that file */
    size_t position;        /* of the next row in its file */
    bool past_header;       /* the file has had a row with numbers */
} sampler;

static bool same_cells(const stw_csv_row *a, const stw_csv_row *b) {
    if (a->width != b->width) return false;
    for (size_t i = 0; i < a->width; i++)
        if (strcmp(a->cells[i], b->cells[i]) != 0) return false;
    return true;
}

/* Whether a later file starts with more columns. It must not outvote the first file, so that the
 * error names the later one. */
static bool is_wider_header(const sampler *state, const stw_csv_row *row) {
    if (state->past_header || state->first_file_rows == 0) return false;
    for (size_t i = 0; i < state->sample->count; i++)
        if (state->sample->rows[i]->count >= row->width) return false;
    return true;
}

static stw_status *keep_row(void *user, const stw_csv_row *row, bool *stop) {
    sampler *state = user;
    stw_csv_sample *sample = state->sample;
    if (row->width == 0) return NULL;
    size_t position = state->position++;
    bool repeated = !state->past_header && position < state->first_file_rows &&
                    same_cells(row, sample->rows[position]);
    state->past_header = state->past_header || stw_csv_numbers_in(row) > 0;
    *stop = is_wider_header(state, row);
    if (repeated || *stop) return NULL;
    if (!(sample->rows[sample->count] = stw_csv_row_clone(row))) return stw_out_of_memory();
    state->cells += row->count;
    state->full = ++sample->count == STW_CSV_SAMPLE_ROWS || state->cells > 4 * STW_CSV_MAX_COLUMNS;
    *stop = state->full;
    return NULL;
}

stw_status *stw_csv_take_sample(const stw_csv_file *files, size_t count, char delimiter,
                                stw_csv_sample *out) {
    sampler state = {.sample = out};
    for (size_t i = 0; i < count && !state.full; i++) {
        stw_csv_text text = files[i].text;
        if (!text.delimiter) text.delimiter = delimiter;
        if (out->count == 0) out->first = files[i].file;
        if (state.first_file_rows == 0) state.first_file_rows = out->count;
        state.position = 0;
        state.past_header = false;
        STW_TRY(stw_in_file(files[i].file, stw_csv_each_row(&text, keep_row, &state)));
    }
    return NULL;
}

void stw_csv_sample_free(stw_csv_sample *sample) {
    for (size_t i = 0; i < sample->count; i++) free(sample->rows[i]);
}
