#include "cli/signals.h"

#include <signal.h>
#include <sysexits.h>
#include <unistd.h>

#include "cli/memory.h"

static void stop_at_once(int number) {
    (void)number;
    _exit(EX_TEMPFAIL);
}

void stw_cli_on_stop_signal(stw_stop_response response) {
    static const int numbers[] = {SIGTERM, SIGUSR1};
    struct sigaction action = {.sa_handler = stop_at_once};
    if (response == STW_STOP_BY_SESSION) action.sa_handler = SIG_DFL;
    if (response == STW_STOP_NEVER) action.sa_handler = SIG_IGN;
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < STW_CLI_COUNT(numbers); i++) {
        sigaddset(&set, numbers[i]);
        sigaction(numbers[i], &action, NULL);
    }
    pthread_sigmask(response == STW_STOP_LATER ? SIG_BLOCK : SIG_UNBLOCK, &set, NULL);
}
