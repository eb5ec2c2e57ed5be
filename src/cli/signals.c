#include "cli/signals.h"

#include <poll.h>
#include <sysexits.h>
#include <unistd.h>

#include "cli/memory.h"

static bool is_ignored(int number) {
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

/* The set is computed once, since the command itself may ignore these signals later. */
const sigset_t *stw_cli_stop_signals(void) {
    static const int unless_ignored[] = {SIGHUP, SIGUSR2, SIGXCPU};
    static sigset_t set;
    static bool is_known;
    if (is_known) return &set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGUSR1);
    for (size_t i = 0; i < STW_CLI_COUNT(unless_ignored); i++)
        if (!is_ignored(unless_ignored[i])) sigaddset(&set, unless_ignored[i]);
    is_known = true;
    return &set;
}

static void stop_at_once(int number) {
    _exit(number == SIGINT ? 128 + SIGINT : EX_TEMPFAIL);
}

void stw_cli_on_stop_signal(stw_stop_response response) {
    const sigset_t *set = stw_cli_stop_signals();
    struct sigaction action = {.sa_handler = stop_at_once};
    if (response == STW_STOP_BY_SESSION) action.sa_handler = SIG_DFL;
    /* The kernel drops a signal that PID 1 leaves at its default. */
    if (getpid() == 1 && !is_ignored(SIGINT)) sigaction(SIGINT, &action, NULL);
    if (response == STW_STOP_NEVER) action.sa_handler = SIG_IGN;
    for (int number = 1; number < NSIG; number++)
        if (sigismember(set, number) == 1) sigaction(number, &action, NULL);
    pthread_sigmask(response == STW_STOP_LATER ? SIG_BLOCK : SIG_UNBLOCK, set, NULL);
}

/* SIGPIPE is blocked and not ignored, so that a task of `steward launch` starts with the default
 * action. */
void stw_cli_block_sigpipe(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}

bool stw_cli_has_lost_reader(void) {
    struct pollfd output = {.fd = STDOUT_FILENO};
    return poll(&output, 1, 0) == 1 && output.revents & (POLLERR | POLLHUP);
}
