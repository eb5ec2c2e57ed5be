/* A process that `steward launch` runs, whose lines of output get a label. */
#ifndef STW_CLI_CHILD_H
#define STW_CLI_CHILD_H

#include <stdio.h>
#include <sys/types.h>

#include <steward/status.h>

typedef struct stw_relay {
    int pipe; /* -1 once it is closed */
    FILE *stream;
    char line[4096]; /* the incomplete line so far; a longer one is split */
    size_t length;
} stw_relay;

typedef struct stw_child {
    const char *label;
    char **command;
    const char *tf_config;
    pid_t pid; /* 0 unless it runs */
    stw_relay relays[2];
} stw_child;

/* The process gets a process group of its own, so a terminal's signals reach only the launcher. It
 * is killed if the launcher dies. */
STW_MUST_USE stw_status *stw_child_start(stw_child *child);

/* Copies the child's pending output to the launcher's, without blocking. */
void stw_child_relay(stw_child *child);

/* Returns whether the child has ended. If so, kills the rest of its process group, and gives its
 * status as waitpid() does. */
bool stw_child_reap(stw_child *child, int *out_status);

void stw_child_signal(const stw_child *child, int number);

#endif
