/* The log's internal interface, beyond <steward/log.h>. */
#ifndef STW_BASE_LOG_H
#define STW_BASE_LOG_H

#include <steward/log.h>

/* A muted thread logs only errors. Returns the calling thread's previous setting. */
bool stw_log_mute(bool is_muted);

/* Whether messages go to a terminal, where a line can be redrawn. */
bool stw_log_is_terminal(void);

/* Draws `text` over the terminal's last line. The next message replaces it. */
void stw_log_redraw(const char *text);

/* How many characters of that text the terminal shows. */
int stw_log_line_width(void);

/* A line being put together. What does not fit is cut. */
typedef struct stw_line {
    char text[4096];
} stw_line;

void stw_line_append(stw_line *line, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
