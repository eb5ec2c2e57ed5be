#ifndef STW_CLI_PLOT_H
#define STW_CLI_PLOT_H

#include <steward/event_reader.h>

/* Draws a curve in ASCII on standard output, within 80 columns. Each column shows the mean of its
 * points, or '!' if one of them is not finite. */
STW_MUST_USE stw_status *stw_cli_plot(const char *title, const stw_curves *curves,
                                      const stw_curve *curve);

#endif
