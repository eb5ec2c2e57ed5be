#include "lifecycle/preemption.h"

#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <sysexits.h>
#include <unistd.h>

#include <steward/log.h>

#include "base/clock.h"
#include "base/memory.h"

enum { NOT_PREEMPTED = 0, BY_THE_PROGRAM = -1, BY_THE_TIME_LIMIT = -2 };

static const struct {
    int number;
    const char *name;
} signals[] = {{SIGTERM, "SIGTERM"}, {SIGINT, "SIGINT"},   {SIGUSR1, "SIGUSR1"},
               {SIGHUP, "SIGHUP"},   {SIGUSR2, "SIGUSR2"}, {SIGXCPU, "SIGXCPU"}};

_Static_assert(ATOMIC_INT_LOCK_FREE == 2, "a signal handler sets `cause`");
static atomic_int cause;   /* a signal's number, or one of the above */
static atomic_int sigints; /* since the handlers were installed */

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static size_t runs;
static size_t runs_with_signals;
static bool is_reported;
static _Atomic uint64_t period;

void stw_preempt(void) {
    cause = BY_THE_PROGRAM;
}

uint64_t stw_preemption_period(void) {
    return period;
}

void stw_preempt_for_time_limit(uint64_t period_of_run) {
    pthread_mutex_lock(&mutex);
    if (period_of_run == period)
        atomic_compare_exchange_strong(&cause, &(int){NOT_PREEMPTED}, BY_THE_TIME_LIMIT);
    pthread_mutex_unlock(&mutex);
}

bool stw_is_preempted_for_time_limit(void) {
    return cause == BY_THE_TIME_LIMIT;
}

static void on_signal(int number) {
    if (number == SIGINT && sigints++ > 0) _exit(128 + SIGINT); /* only PID 1 gets here twice */
    cause = number;
}

/* Changes only the handlers that are `from`, so a signal that the program handles or ignores is
 * left alone. */
static void swap_handlers(void (*from)(int), void (*to)(int)) {
    for (size_t i = 0; i < STW_COUNT(signals); i++) {
        struct sigaction action;
        if (sigaction(signals[i].number, NULL, &action) != 0 || action.sa_handler != from) continue;
        action = (struct sigaction){.sa_handler = to, .sa_flags = SA_RESTART};
        /* A second Ctrl-C gets the default action. PID 1 has none, so on_signal() exits instead. */
        if (signals[i].number == SIGINT && getpid() != 1) action.sa_flags |= (int)SA_RESETHAND;
        sigaction(signals[i].number, &action, NULL);
    }
}

/* A forked worker has no run to save, so it gets the default handlers back. The signals are blocked
 * until it has them. */
static sigset_t mask_before_fork;

static void before_fork(void) {
    sigset_t blocked;
    sigemptyset(&blocked);
    for (size_t i = 0; i < STW_COUNT(signals); i++) sigaddset(&blocked, signals[i].number);
    pthread_mutex_lock(&mutex);
    pthread_sigmask(SIG_BLOCK, &blocked, &mask_before_fork);
}

static void after_fork(void) {
    pthread_sigmask(SIG_SETMASK, &mask_before_fork, NULL);
    pthread_mutex_unlock(&mutex);
}

static void after_fork_in_child(void) {
    swap_handlers(on_signal, SIG_DFL);
    runs = runs_with_signals = 0;
    cause = NOT_PREEMPTED;
    is_reported = false;
    after_fork();
}

static void watch_forks(void) {
    if (pthread_atfork(before_fork, after_fork, after_fork_in_child) != 0)
        stw_log(STW_LOG_WARNING, "out of memory, so a forked process may ignore SIGTERM");
}

void stw_preemption_enter(bool handle_signals) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&mutex);
    runs++;
    if (handle_signals && runs_with_signals++ == 0) {
        sigints = 0;
        swap_handlers(SIG_DFL, on_signal);
    }
    pthread_mutex_unlock(&mutex);
}

stw_status *stw_preemption_leave(bool handle_signals, stw_status *result) {
    pthread_mutex_lock(&mutex);
    if (handle_signals && --runs_with_signals == 0) swap_handlers(on_signal, SIG_DFL);
    is_reported |= stw_status_code(result) == STW_PREEMPTED;
    if (--runs == 0) period++;
    if (runs == 0 && is_reported) {
        cause = NOT_PREEMPTED;
        is_reported = false;
    }
    pthread_mutex_unlock(&mutex);
    return result;
}

bool stw_is_preempted(void) {
    return cause != NOT_PREEMPTED;
}

const char *stw_preemption_cause(void) {
    for (size_t i = 0; i < STW_COUNT(signals); i++)
        if (signals[i].number == cause) return signals[i].name;
    return stw_is_preempted_for_time_limit() ? "the time limit" : "stw_preempt()";
}

stw_status *stw_preempted_status(void) {
    return stw_status_format(STW_PREEMPTED, "stopped by %s; run it again to go on",
                             stw_preemption_cause());
}

stw_status *stw_sleep_unless_preempted(double seconds) {
    const double longest_nap = 0.5;
    for (int64_t naps = 0; !stw_is_preempted(); naps++) {
        double left = seconds - (double)naps * longest_nap;
        if (!(left > 0)) return NULL;
        stw_sleep(fmin(left, longest_nap));
    }
    return stw_preempted_status();
}

int stw_exit_status(stw_status *status) {
    if (!status) return 0;
    bool was_preempted = stw_status_code(status) == STW_PREEMPTED;
    stw_log(was_preempted ? STW_LOG_INFO : STW_LOG_ERROR, "%s", stw_status_message(status));
    stw_status_free(status);
    return was_preempted ? EX_TEMPFAIL : 1;
}
