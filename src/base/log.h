#ifndef STW_BASE_LOG_H
#define STW_BASE_LOG_H

#include <steward/log.h>

/* Whether messages go to a terminal, where a line can be redrawn. */
bool stw_log_is_terminal(void);

/* Draws `text` over the terminal's last line. The next message replaces it. */
void stw_log_redraw(const char *text);

#endif
