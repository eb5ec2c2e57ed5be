/* The program that `steward check` runs: its scratch directory, its process, and the reports of its
 * library. base/check_mode.h is the other side. */
#ifndef STW_CLI_CHECKED_PROGRAM_H
#define STW_CLI_CHECKED_PROGRAM_H

#include <sys/types.h>

#include "base/check_mode.h"

typedef struct stw_checked_program {
    char **command;
    const char *scratch;
    int listener;
    int signals;     /* a signalfd */
    int stop_signal; /* the signal that interrupted the check, or 0 */

    pid_t leader;   /* the process that runs the command, or 0 */
    int connection; /* of the report that is yet to be answered, or -1 */
    pid_t reporter; /* the process that sent that report */
} stw_checked_program;

/* Makes the scratch directory. Close `self` whether this fails or not. */
STW_MUST_USE stw_status *stw_checked_program_open(stw_checked_program *self, char **command);

/* Kills the program, and removes the scratch directory. */
STW_MUST_USE stw_status *stw_checked_program_close(stw_checked_program *self);

/* Starts the command. Unless it `resumes`, this first removes what earlier launches wrote. */
STW_MUST_USE stw_status *stw_checked_program_start(stw_checked_program *self, bool resumes);

/* Lets the program continue from its last report, and waits for the next. Its exit arrives as
 * STW_CHECK_ENDED or STW_CHECK_FAILED, with a `run` of 0. Until the program's run `is_in_scratch`,
 * this also watches for a library that ignores the check. */
STW_MUST_USE stw_status *stw_checked_program_next(stw_checked_program *self, bool is_in_scratch,
                                                  stw_check_report *out);

void stw_checked_program_kill(stw_checked_program *self);

/* Copies the end of the latest launch's output to standard error. */
void stw_checked_program_show_output(const stw_checked_program *self);

#endif
