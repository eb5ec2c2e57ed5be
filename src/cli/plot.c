#include "cli/plot.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "cli/memory.h"
#include "cli/text.h"

enum { WIDTH = 64, HEIGHT = 12, LABEL = 11 };

typedef struct {
    int64_t first_step, last_step;
    double sums[WIDTH];
    size_t counts[WIDTH];
    double least, most; /* of the finite means; NaN if there are none */
} chart;

static double mean_of(const chart *self, int column) {
    return self->sums[column] / (double)self->counts[column];
}

/* The nearest of `count` evenly spaced places from `low` to `high`. */
static int place_of(double value, double low, double high, int count) {
    double fraction = (value - low) / (high - low);
    return isfinite(fraction) ? (int)lround(fraction * (count - 1)) : 0;
}

static void add_point(void *user, const stw_point *point) {
    chart *self = user;
    /* Only if the file was rewritten since its steps were found. */
    if (point->step < self->first_step || point->step > self->last_step) return;
    int column =
        place_of((double)point->step, (double)self->first_step, (double)self->last_step, WIDTH);
    self->sums[column] += point->value;
    self->counts[column]++;
}

static void find_range(chart *self) {
    self->least = self->most = NAN;
    for (int column = 0; column < WIDTH; column++) {
        if (!isfinite(mean_of(self, column))) continue;
        self->least = fmin(self->least, mean_of(self, column));
        self->most = fmax(self->most, mean_of(self, column));
    }
}

/* Row 0 is the lowest. */
static void print_row(const chart *self, int row) {
    char marks[WIDTH];
    int length = 0;
    for (int column = 0; column < WIDTH; column++) {
        double mean = mean_of(self, column);
        int height = isfinite(mean) ? place_of(mean, self->least, self->most, HEIGHT) : HEIGHT - 1;
        bool is_marked = self->counts[column] > 0 && height == row;
        marks[column] = (char)(!is_marked ? ' ' : isfinite(mean) ? '*' : '!');
        if (is_marked) length = column + 1;
    }
    const char *label = "";
    if (row == 0 || (row == HEIGHT - 1 && self->most > self->least))
        label = stw_cli_format("%.4g", row == 0 ? self->least : self->most);
    stw_cli_print("%*s |%.*s", LABEL, label, length, marks);
}

stw_status *stw_cli_plot(const char *title, const stw_curves *curves, const stw_curve *curve) {
    chart self = {.first_step = curve->min_step, .last_step = curve->max_step};
    STW_TRY(stw_curves_visit(curves, curve, add_point, &self));
    find_range(&self);
    (void)putchar('\n');
    stw_cli_print("%s:", title);
    for (int row = HEIGHT - 1; row >= 0; row--) print_row(&self, row);
    char axis[WIDTH];
    stw_cli_print("%*s +%.*s", LABEL, "", WIDTH, (char *)memset(axis, '-', sizeof axis));
    stw_cli_print("%*s  %-*" PRId64 "%*" PRId64, LABEL, "step", WIDTH / 2, self.first_step,
                  WIDTH / 2, self.last_step);
    return NULL;
}
