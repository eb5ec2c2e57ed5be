/* The command's handling of signals outside a session. A scheduler may ask a job to stop before its
 * session exists, and still expects status 75. */
#ifndef STW_CLI_SIGNALS_H
#define STW_CLI_SIGNALS_H

#include <signal.h>
#include <stdbool.h>

typedef enum stw_stop_response {
    STW_STOP_LATER,      /* blocks them, even across the exec of steward-tensorflow */
    STW_STOP_AT_ONCE,    /* exits with 75, while there is nothing to save */
    STW_STOP_BY_SESSION, /* restores the default, for the session to replace */
    STW_STOP_NEVER,      /* ignores them, so that a finished run keeps its status */
} stw_stop_response;

/* Returns the stop signals: SIGTERM and SIGUSR1, and also SIGHUP, SIGUSR2 and SIGXCPU unless the
 * command was started with them ignored, as by nohup. */
const sigset_t *stw_cli_stop_signals(void);

/* Sets the response to the stop signals. */
void stw_cli_on_stop_signal(stw_stop_response response);

/* From now on, even across an exec, a write to a closed pipe fails and does not kill the process.
 */
void stw_cli_block_sigpipe(void);

/* Whether the other end of standard output, a pipe or a terminal, has been closed. */
bool stw_cli_has_lost_reader(void);

#endif
