/* A scheduler may ask a job to stop before its session exists, and expects status 75 all the same.
 */
#ifndef STW_CLI_SIGNALS_H
#define STW_CLI_SIGNALS_H

typedef enum stw_stop_response {
    STW_STOP_LATER,      /* holds the signals back, even across the hand-over */
    STW_STOP_AT_ONCE,    /* exits with 75, while there is nothing to save */
    STW_STOP_BY_SESSION, /* leaves them at their default, for a session to take */
    STW_STOP_NEVER,      /* once the run is over, so that the status is its own */
} stw_stop_response;

/* Sets what SIGTERM and SIGUSR1 do. */
void stw_cli_on_stop_signal(stw_stop_response response);

#endif
