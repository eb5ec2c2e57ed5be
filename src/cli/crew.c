#include "cli/crew.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include <steward/log.h>

#include "cli/arguments.h"
#include "cli/command.h"
#include "cli/memory.h"
#include "cli/signals.h"

enum { UNDECIDED = -1 };

/* A stop leaves time for a session's grace of 120 s, and then for the save. */
enum { SECS_TO_STOP = 300, SECS_TO_FOLLOW_CHIEF = 60 };

typedef struct {
    stw_crew_member *members;
    size_t count;
    int max_restarts;
    int signals;  /* a signalfd */
    int deadline; /* a timerfd, which runs from the first stop, and anew from the chief's end */
    struct pollfd *polled;
    bool is_stopping;
    bool has_failed;
    int exit_status;
} crew;

#define DUTY(duty) (1U << (duty))
#define EVERYONE (~0U)

static void signal_members(const crew *self, unsigned duties, int number) {
    for (size_t i = 0; i < self->count; i++)
        if (duties & DUTY(self->members[i].duty)) stw_child_signal(&self->members[i].child, number);
}

static bool is_running(const crew *self, unsigned duties) {
    for (size_t i = 0; i < self->count; i++)
        if (duties & DUTY(self->members[i].duty) && self->members[i].child.pid) return true;
    return false;
}

static void set_deadline(const crew *self, int seconds) {
    timerfd_settime(self->deadline, 0, &(struct itimerspec){.it_value.tv_sec = seconds}, NULL);
}

/* The servers stay, so that the chief can save. */
static void stop(crew *self) {
    if (!self->is_stopping) set_deadline(self, SECS_TO_STOP);
    self->is_stopping = true;
    signal_members(self, ~DUTY(STW_DUTY_SERVER), SIGTERM);
}

/* Takes `status`. */
static void fail(crew *self, stw_status *status, int exit_status) {
    stw_cli_finish(status);
    if (!self->has_failed) self->exit_status = exit_status;
    self->has_failed = true;
    stop(self);
}

static void start(crew *self, stw_crew_member *member) {
    stw_status *status = stw_child_start(&member->child);
    if (status) fail(self, status, EXIT_FAILURE);
}

/* ---- When a process ends ---- */

static const char *describe_end(int status) {
    return WIFSIGNALED(status) ? stw_cli_format("was ended by signal %d (%s)", WTERMSIG(status),
                                                strsignal(WTERMSIG(status)))
                               : stw_cli_format("exited with status %d", WEXITSTATUS(status));
}

static bool has_saved_and_left(int status) {
    return WIFEXITED(status) && WEXITSTATUS(status) == EX_TEMPFAIL;
}

static void note_chiefs_end(crew *self, int status) {
    bool was_preempted =
        WIFSIGNALED(status) ? WTERMSIG(status) == SIGTERM : has_saved_and_left(status);
    if (!self->has_failed)
        self->exit_status = status == 0 ? 0 : was_preempted ? EX_TEMPFAIL : EXIT_FAILURE;
    set_deadline(self, SECS_TO_FOLLOW_CHIEF);
}

static void restart(crew *self, stw_crew_member *member, int status) {
    const char *label = member->child.label, *end = describe_end(status);
    if (WIFEXITED(status) && WEXITSTATUS(status) == STW_CLI_WRONG_USAGE) {
        fail(self, stw_status_format(STW_INVALID_ARGUMENT, "%s refused its command line", label),
             STW_CLI_WRONG_USAGE);
    } else if (member->restarts == self->max_restarts) {
        fail(self,
             stw_status_format(STW_ABORTED, "%s %s, and has had its %d restarts", label, end,
                               self->max_restarts),
             EXIT_FAILURE);
    } else {
        stw_log(STW_LOG_WARNING, "%s %s; restart %d of %d", label, end, ++member->restarts,
                self->max_restarts);
        start(self, member);
    }
}

static void reap(crew *self) {
    for (stw_crew_member *it = self->members; it < self->members + self->count; it++) {
        int status;
        if (!stw_child_reap(&it->child, &status)) continue;
        /* A chief at its time limit has not died, and a restart would overrun the limit. */
        if (it->duty == STW_DUTY_CHIEF && has_saved_and_left(status) && !self->is_stopping)
            stop(self);
        bool is_needed = self->exit_status == UNDECIDED || it->duty == STW_DUTY_EVALUATOR;
        if (status != 0 && is_needed && !self->is_stopping)
            restart(self, it, status);
        else if (it->duty == STW_DUTY_CHIEF)
            note_chiefs_end(self, status);
    }
    if (self->is_stopping && !is_running(self, ~DUTY(STW_DUTY_SERVER)))
        signal_members(self, EVERYONE, SIGKILL);
}

/* ---- Waiting ---- */

static void take_signal(crew *self) {
    struct signalfd_siginfo info;
    if (read(self->signals, &info, sizeof info) != sizeof info || info.ssi_signo == SIGCHLD) return;
    if (self->is_stopping && info.ssi_signo == SIGINT)
        signal_members(self, EVERYONE, SIGKILL);
    else
        stop(self);
}

/* An evaluator may take as long as it likes over the last checkpoint. */
static void pass_deadline(crew *self) {
    uint64_t expirations;
    unsigned late = self->is_stopping ? EVERYONE : ~DUTY(STW_DUTY_EVALUATOR);
    if (read(self->deadline, &expirations, sizeof expirations) < 0 || !is_running(self, late))
        return;
    stw_log(STW_LOG_WARNING, "killing the tasks that have not ended in time");
    signal_members(self, late, SIGKILL);
}

static void await_event(crew *self) {
    nfds_t count = 0;
    self->polled[count++] = (struct pollfd){.fd = self->signals, .events = POLLIN};
    self->polled[count++] = (struct pollfd){.fd = self->deadline, .events = POLLIN};
    for (size_t i = 0; i < self->count; i++) {
        const stw_child *child = &self->members[i].child;
        for (size_t j = 0; child->pid && j < STW_CLI_COUNT(child->relays); j++)
            self->polled[count++] = (struct pollfd){.fd = child->relays[j].pipe, .events = POLLIN};
    }
    poll(self->polled, count, -1); /* nothing below blocks, so a failure only costs a round */
    take_signal(self);
    pass_deadline(self);
    for (size_t i = 0; i < self->count; i++) stw_child_relay(&self->members[i].child);
    reap(self);
}

static stw_status *open_events(crew *self) {
    sigset_t set = *stw_cli_stop_signals();
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGCHLD);
    (void)signal(SIGCHLD, SIG_DFL); /* were it ignored, there would be no status to collect */
    sigprocmask(SIG_BLOCK, &set, NULL);
    stw_cli_outlive_readers(); /* the tasks would die with the launcher, and save nothing */
    self->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    self->deadline = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (self->signals >= 0 && self->deadline >= 0) return NULL;
    return stw_status_format(STW_UNKNOWN, "cannot wait for signals: %s", strerror(errno));
}

int stw_crew_run(stw_crew_member *members, size_t count, int max_restarts) {
    crew self = {members, count, max_restarts, .polled = STW_CLI_NEW(struct pollfd, 2 * count + 2),
                 .exit_status = UNDECIDED};
    stw_status *status = open_events(&self);
    if (status) return stw_cli_finish(status);
    for (size_t i = 0; i < count && !self.is_stopping; i++) start(&self, &members[i]);
    for (reap(&self); is_running(&self, EVERYONE);) await_event(&self);
    return stw_cli_finish(NULL) ? EXIT_FAILURE : self.exit_status;
}
