#include "cli/plot.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "cli/memory.h"
#include "cli/text.h"

enum { WIDTH = 64, HEIGHT = 12, HEIGHT_FOR_RUNS = 20, LABEL = 11 };
enum { NOT_FINITE = '!', SHARED = '#', OTHER = '.' };

/* A log scale is used past this ratio, or one run that diverged would press all the others into the
 * lowest row. */
enum { RATIO_FOR_LOG_SCALE = 1000 };

static const char markers[] = "*o+x@%&=";
enum { MARKER_COUNT = sizeof markers - 1 };

typedef struct {
    int64_t first_step, last_step;
    double sums[WIDTH];
    size_t counts[WIDTH];
} series;

typedef struct {
    int height;
    int64_t first_step, last_step;
    double least, most; /* of the finite means; NaN if there are none */
    bool is_logarithmic;
    char cells[HEIGHT_FOR_RUNS][WIDTH]; /* row 0 is the lowest, and 0 is an empty cell */
} chart;

/* ---- Points ---- */

static double mean_of(const series *line, int column) {
    return line->sums[column] / (double)line->counts[column];
}

/* Returns the index of the nearest of `count` evenly spaced values from `low` to `high`. */
static int place_of(double value, double low, double high, int count) {
    double fraction = (value - low) / (high - low);
    return isfinite(fraction) ? (int)lround(fraction * (count - 1)) : 0;
}

static void add_point(void *user, const stw_point *point) {
    series *line = user;
    /* This happens only if the file was rewritten after its range of steps was read. */
    if (point->step < line->first_step || point->step > line->last_step) return;
    int column =
        place_of((double)point->step, (double)line->first_step, (double)line->last_step, WIDTH);
    line->sums[column] += point->value;
    line->counts[column]++;
}

/* Widens the chart's range of values to fit the series. */
static stw_status *read_series(chart *self, const stw_curves *curves, const stw_curve *curve,
                               series *out) {
    *out = (series){.first_step = self->first_step, .last_step = self->last_step};
    stw_status *status = stw_curves_visit(curves, curve, add_point, out);
    for (int column = 0; column < WIDTH; column++) {
        if (!isfinite(mean_of(out, column))) continue;
        self->least = fmin(self->least, mean_of(out, column));
        self->most = fmax(self->most, mean_of(out, column));
    }
    return status;
}

/* ---- Drawing ---- */

static int row_of(const chart *self, double value) {
    if (!isfinite(value)) return self->height - 1;
    if (!self->is_logarithmic) return place_of(value, self->least, self->most, self->height);
    return place_of(log(value), log(self->least), log(self->most), self->height);
}

static char combine(char old, char marker) {
    if (old == NOT_FINITE || marker == NOT_FINITE) return NOT_FINITE;
    if (!old || old == OTHER) return marker;
    return (char)(marker == OTHER ? old : SHARED);
}

static void draw(chart *self, const series *line, char marker) {
    for (int column = 0; column < WIDTH; column++) {
        if (line->counts[column] == 0) continue;
        double mean = mean_of(line, column);
        char *cell = &self->cells[row_of(self, mean)][column];
        *cell = combine(*cell, (char)(isfinite(mean) ? marker : NOT_FINITE));
    }
}

static void print_row(const chart *self, int row) {
    char text[WIDTH];
    int length = 0;
    for (int column = 0; column < WIDTH; column++) {
        char cell = self->cells[row][column];
        text[column] = (char)(cell ? cell : ' ');
        if (cell) length = column + 1;
    }
    const char *label = "";
    if (row == 0 || (row == self->height - 1 && self->most > self->least))
        label = stw_cli_format("%.4g", row == 0 ? self->least : self->most);
    stw_cli_print("%*s |%.*s", LABEL, label, length, text);
}

static void print_chart(const chart *self, const char *title) {
    (void)putchar('\n');
    stw_cli_print("%s%s:", title, self->is_logarithmic ? " (log scale)" : "");
    for (int row = self->height - 1; row >= 0; row--) print_row(self, row);
    char axis[WIDTH];
    stw_cli_print("%*s +%.*s", LABEL, "", WIDTH, (char *)memset(axis, '-', sizeof axis));
    stw_cli_print("%*s  %-*" PRId64 "%*" PRId64, LABEL, "step", WIDTH / 2, self->first_step,
                  WIDTH / 2, self->last_step);
}

stw_status *stw_cli_plot(const char *title, const stw_curves *curves, const stw_curve *curve) {
    chart self = {HEIGHT, curve->min_step, curve->max_step, .least = NAN, .most = NAN};
    series line;
    STW_TRY(read_series(&self, curves, curve, &line));
    draw(&self, &line, markers[0]);
    print_chart(&self, title);
    return NULL;
}

/* ---- Several runs ---- */

/* A long name loses its start, since the runs of a sweep differ at the end. */
static void print_key(char marker, const char *name) {
    const char *end = name;
    while (stw_cli_width(end) > WIDTH || (end > name && (*end & 0xc0) == 0x80)) end++;
    stw_cli_print("%*c  %s%s", LABEL, marker, end > name ? "..." : "", end);
}

static void print_legend(const chart *self, const stw_plotted *runs, size_t count) {
    for (size_t i = 0; i < MIN(count, MARKER_COUNT); i++) print_key(markers[i], runs[i].name);
    if (count == MARKER_COUNT + 1) print_key(OTHER, runs[MARKER_COUNT].name);
    if (count > MARKER_COUNT + 1)
        print_key(OTHER, stw_cli_format("the other %zu runs", count - MARKER_COUNT));
    if (memchr(self->cells, SHARED, sizeof self->cells)) print_key(SHARED, "several runs");
    if (memchr(self->cells, NOT_FINITE, sizeof self->cells)) print_key(NOT_FINITE, "not finite");
}

void stw_cli_plot_runs(const char *title, const stw_plotted *runs, size_t count) {
    chart self = {HEIGHT_FOR_RUNS, INT64_MAX, INT64_MIN, .least = NAN, .most = NAN};
    for (size_t i = 0; i < count; i++) {
        self.first_step = MIN(self.first_step, runs[i].curve->min_step);
        self.last_step = MAX(self.last_step, runs[i].curve->max_step);
    }
    series *lines = STW_CLI_NEW(series, count);
    for (size_t i = 0; i < count; i++) {
        stw_status *failure = read_series(&self, runs[i].curves, runs[i].curve, &lines[i]);
        if (failure)
            stw_log(STW_LOG_WARNING, "the plot lacks points of '%s': %s", runs[i].name,
                    stw_status_message(failure));
        stw_status_free(failure);
    }
    self.is_logarithmic = self.least > 0 && self.most > self.least * RATIO_FOR_LOG_SCALE;
    for (size_t i = 0; i < count; i++)
        draw(&self, &lines[i], (char)(i < MARKER_COUNT ? markers[i] : OTHER));
    print_chart(&self, title);
    print_legend(&self, runs, count);
}
