/* A scheduler may ask a job to stop before its session exists, and expects status 75 all the same.
 */
#ifndef STW_CLI_SIGNALS_H
#define STW_CLI_SIGNALS_H

#include <signal.h>
#include <stdbool.h>

typedef enum stw_stop_response {
    STW_STOP_LATER,      /* holds the signals back, even across the hand-over */
    STW_STOP_AT_ONCE,    /* exits with 75, while there is nothing to save */
    STW_STOP_BY_SESSION, /* leaves them at their default, for a session to take */
    STW_STOP_NEVER,      /* once the run is over, so that the status is its own */
} stw_stop_response;

/* SIGTERM and SIGUSR1; and SIGHUP, SIGUSR2 and SIGXCPU unless the command was started with them
 * ignored, as by nohup. */
const sigset_t *stw_cli_stop_signals(void);

/* Sets what those do. */
void stw_cli_on_stop_signal(stw_stop_response response);

/* From now on, even across the hand-over, a write that has no reader just fails. */
void stw_cli_outlive_readers(void);

/* Whether the pipe or terminal of standard output has nobody at its other end any more. */
bool stw_cli_has_lost_reader(void);

#endif
