/* Plots of curves in a terminal, for `steward inspect`. */
#ifndef STW_CLI_PLOT_H
#define STW_CLI_PLOT_H

#include <steward/event_reader.h>

/* Draws a curve in ASCII on standard output, within 80 columns. Each column shows the mean of its
 * points, or '!' if one of them is not finite. */
STW_MUST_USE stw_status *stw_cli_plot(const char *title, const stw_curves *curves,
                                      const stw_curve *curve);

typedef struct stw_plotted {
    const char *name;
    const stw_curves *curves;
    const stw_curve *curve;
} stw_plotted;

/* Draws the curves of one or more runs on shared axes, with a legend. The first eight have a marker
 * each, and the others are dots behind them. Warns if a curve's points cannot be read. */
void stw_cli_plot_runs(const char *title, const stw_plotted *runs, size_t count);

#endif
