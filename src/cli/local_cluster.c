#include "cli/local_cluster.h"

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

/* SECS_TO_STOP covers a session's grace period of 120 s, and then the save. */
enum { SECS_TO_STOP = 300, SECS_TO_FOLLOW_CHIEF = 60 };

typedef struct {
    stw_local_task *tasks;
    size_t count;
    int max_restarts;
    int signals;  /* a signalfd */
    int deadline; /* a timerfd; set at the first stop, and again when the chief exits */
    struct pollfd *polled;
    bool is_stopping;
    bool has_failed;
    int exit_status;
} local_cluster;

#define ROLE_BIT(role) (1U << (role))
#define ALL_ROLES (~0U)

static void signal_tasks(const local_cluster *self, unsigned roles, int number) {
    for (size_t i = 0; i < self->count; i++)
        if (roles & ROLE_BIT(self->tasks[i].role)) stw_child_signal(&self->tasks[i].child, number);
}

static bool is_running(const local_cluster *self, unsigned roles) {
    for (size_t i = 0; i < self->count; i++)
        if (roles & ROLE_BIT(self->tasks[i].role) && self->tasks[i].child.pid) return true;
    return false;
}

static void set_deadline(const local_cluster *self, int seconds) {
    timerfd_settime(self->deadline, 0, &(struct itimerspec){.it_value.tv_sec = seconds}, NULL);
}

/* Asks the tasks to stop. The servers keep running, so that the chief can save. */
static void stop(local_cluster *self) {
    if (!self->is_stopping) set_deadline(self, SECS_TO_STOP);
    self->is_stopping = true;
    signal_tasks(self, ~ROLE_BIT(STW_LOCAL_TASK_SERVER), SIGTERM);
}

/* Reports and frees `status`, and stops the cluster. The first failure sets the exit status. */
static void fail(local_cluster *self, stw_status *status, int exit_status) {
    stw_cli_finish(status);
    if (!self->has_failed) self->exit_status = exit_status;
    self->has_failed = true;
    stop(self);
}

static void start(local_cluster *self, stw_local_task *task) {
    stw_status *status = stw_child_start(&task->child);
    if (status) fail(self, status, EXIT_FAILURE);
}

/* ---- When a process ends ---- */

static const char *describe_end(int status) {
    return WIFSIGNALED(status) ? stw_cli_format("was ended by signal %d (%s)", WTERMSIG(status),
                                                strsignal(WTERMSIG(status)))
                               : stw_cli_format("exited with status %d", WEXITSTATUS(status));
}

static bool exited_as_preempted(int status) {
    return WIFEXITED(status) && WEXITSTATUS(status) == EX_TEMPFAIL;
}

static void on_chief_exit(local_cluster *self, int status) {
    bool was_preempted =
        WIFSIGNALED(status) ? WTERMSIG(status) == SIGTERM : exited_as_preempted(status);
    if (!self->has_failed)
        self->exit_status = status == 0 ? 0 : was_preempted ? EX_TEMPFAIL : EXIT_FAILURE;
    set_deadline(self, SECS_TO_FOLLOW_CHIEF);
}

static void restart(local_cluster *self, stw_local_task *task, int status) {
    const char *label = task->child.label, *end = describe_end(status);
    if (WIFEXITED(status) && WEXITSTATUS(status) == STW_CLI_WRONG_USAGE) {
        fail(self, stw_status_format(STW_INVALID_ARGUMENT, "%s refused its command line", label),
             STW_CLI_WRONG_USAGE);
    } else if (task->restarts == self->max_restarts) {
        fail(self,
             stw_status_format(STW_ABORTED, "%s %s, and has had its %d restarts", label, end,
                               self->max_restarts),
             EXIT_FAILURE);
    } else {
        stw_log(STW_LOG_WARNING, "%s %s; restart %d of %d", label, end, ++task->restarts,
                self->max_restarts);
        start(self, task);
    }
}

static void reap(local_cluster *self) {
    for (stw_local_task *it = self->tasks; it < self->tasks + self->count; it++) {
        int status;
        if (!stw_child_reap(&it->child, &status)) continue;
        /* A chief at its time limit has not died, and a restart would overrun the limit. */
        if (it->role == STW_LOCAL_TASK_CHIEF && exited_as_preempted(status) && !self->is_stopping)
            stop(self);
        bool is_needed = self->exit_status == UNDECIDED || it->role == STW_LOCAL_TASK_EVALUATOR;
        if (status != 0 && is_needed && !self->is_stopping)
            restart(self, it, status);
        else if (it->role == STW_LOCAL_TASK_CHIEF)
            on_chief_exit(self, status);
    }
    if (self->is_stopping && !is_running(self, ~ROLE_BIT(STW_LOCAL_TASK_SERVER)))
        signal_tasks(self, ALL_ROLES, SIGKILL);
}

/* ---- Waiting ---- */

static void take_signal(local_cluster *self) {
    struct signalfd_siginfo info;
    if (read(self->signals, &info, sizeof info) != sizeof info || info.ssi_signo == SIGCHLD) return;
    if (self->is_stopping && info.ssi_signo == SIGINT)
        signal_tasks(self, ALL_ROLES, SIGKILL);
    else
        stop(self);
}

/* Kills the tasks that are still running at the deadline. Unless the cluster is stopping, the
 * evaluator has no deadline for the last checkpoint. */
static void enforce_deadline(local_cluster *self) {
    uint64_t expirations;
    unsigned late = self->is_stopping ? ALL_ROLES : ~ROLE_BIT(STW_LOCAL_TASK_EVALUATOR);
    if (read(self->deadline, &expirations, sizeof expirations) < 0 || !is_running(self, late))
        return;
    stw_log(STW_LOG_WARNING, "killing the tasks that have not ended in time");
    signal_tasks(self, late, SIGKILL);
}

static void await_event(local_cluster *self) {
    nfds_t count = 0;
    self->polled[count++] = (struct pollfd){.fd = self->signals, .events = POLLIN};
    self->polled[count++] = (struct pollfd){.fd = self->deadline, .events = POLLIN};
    for (size_t i = 0; i < self->count; i++) {
        const stw_child *child = &self->tasks[i].child;
        for (size_t j = 0; child->pid && j < STW_CLI_COUNT(child->relays); j++)
            self->polled[count++] = (struct pollfd){.fd = child->relays[j].pipe, .events = POLLIN};
    }
    poll(self->polled, count, -1); /* nothing below blocks, so a failure only costs a round */
    take_signal(self);
    enforce_deadline(self);
    for (size_t i = 0; i < self->count; i++) stw_child_relay(&self->tasks[i].child);
    reap(self);
}

static stw_status *open_events(local_cluster *self) {
    sigset_t set = *stw_cli_stop_signals();
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGCHLD);
    (void)signal(SIGCHLD, SIG_DFL); /* if ignored, children leave no exit status */
    sigprocmask(SIG_BLOCK, &set, NULL);
    stw_cli_block_sigpipe(); /* the tasks would die with the launcher, and save nothing */
    self->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    self->deadline = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (self->signals >= 0 && self->deadline >= 0) return NULL;
    return stw_status_format(STW_UNKNOWN, "cannot wait for signals: %s", strerror(errno));
}

int stw_local_cluster_run(stw_local_task *tasks, size_t count, int max_restarts) {
    local_cluster self = {tasks, count, max_restarts,
                          .polled = STW_CLI_NEW(struct pollfd, 2 * count + 2),
                          .exit_status = UNDECIDED};
    stw_status *status = open_events(&self);
    if (status) return stw_cli_finish(status);
    for (size_t i = 0; i < count && !self.is_stopping; i++) start(&self, &tasks[i]);
    for (reap(&self); is_running(&self, ALL_ROLES);) await_event(&self);
    return stw_cli_finish(NULL) ? EXIT_FAILURE : self.exit_status;
}
