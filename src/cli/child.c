#include "cli/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <steward/log.h>

#include "cli/arguments.h"
#include "cli/memory.h"

/* ---- Output ---- */

static void emit(stw_relay *relay, const char *label, size_t length, size_t consumed) {
    (void)fprintf(relay->stream, "[%s] %.*s\n", label, (int)length, relay->line);
    (void)fflush(relay->stream);
    relay->length -= consumed;
    memmove(relay->line, relay->line + consumed, relay->length);
}

static void close_relay(stw_relay *relay, const char *label) {
    if (relay->length > 0) emit(relay, label, relay->length, relay->length);
    if (relay->pipe >= 0) close(relay->pipe);
    relay->pipe = -1;
}

/* Reads at most about one pipe buffer, so that a task with much output cannot hold up the others.
 */
static void relay_output(stw_relay *relay, const char *label) {
    enum { MOST_READS = 32 };
    for (int reads = 0; relay->pipe >= 0 && reads < MOST_READS; reads++) {
        ssize_t count =
            read(relay->pipe, relay->line + relay->length, sizeof relay->line - relay->length);
        if (count < 0 && errno == EAGAIN) return;
        if (count <= 0) close_relay(relay, label);
        if (count > 0) relay->length += (size_t)count;
        for (char *end; (end = memchr(relay->line, '\n', relay->length));)
            emit(relay, label, (size_t)(end - relay->line), (size_t)(end - relay->line) + 1);
        if (relay->length == sizeof relay->line) emit(relay, label, relay->length, relay->length);
    }
}

void stw_child_relay(stw_child *child) {
    for (size_t i = 0; child->pid && i < STW_CLI_COUNT(child->relays); i++)
        relay_output(&child->relays[i], child->label);
}

/* ---- The process ---- */

static void exec_command(const stw_child *child, pid_t launcher, int output, int errors) {
    sigset_t none;
    sigemptyset(&none);
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (setpgid(0, 0) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == launcher &&
        dup2(nothing, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
        dup2(errors, STDERR_FILENO) >= 0 && setenv("TF_CONFIG", child->tf_config, true) == 0 &&
        sigprocmask(SIG_SETMASK, &none, NULL) == 0)
        execvp(child->command[0], child->command);
    stw_log(STW_LOG_ERROR, "cannot run '%s': %s", child->command[0], strerror(errno));
    _exit(STW_CLI_WRONG_USAGE);
}

static bool open_pipe(int ends[2]) {
    return pipe2(ends, O_CLOEXEC) == 0 && fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0;
}

/* After a failure the launcher ends, which closes the pipes. */
stw_status *stw_child_start(stw_child *child) {
    int output[2], errors[2];
    pid_t launcher = getpid(), pid = open_pipe(output) && open_pipe(errors) ? fork() : -1;
    if (pid < 0)
        return stw_status_format(STW_UNKNOWN, "cannot start %s: %s", child->label, strerror(errno));
    if (pid == 0) exec_command(child, launcher, output[1], errors[1]);
    close(output[1]);
    close(errors[1]);
    child->pid = pid;
    child->relays[0] = (stw_relay){.pipe = output[0], .stream = stdout};
    child->relays[1] = (stw_relay){.pipe = errors[0], .stream = stderr};
    stw_log(STW_LOG_INFO, "started %s as process %d", child->label, pid);
    return NULL;
}

bool stw_child_reap(stw_child *child, int *out_status) {
    siginfo_t ended = {0};
    if (child->pid) waitid(P_PID, (id_t)child->pid, &ended, WEXITED | WNOHANG | WNOWAIT);
    if (!ended.si_pid) return false;
    kill(-child->pid, SIGKILL); /* before reaping, while the group id cannot be reused */
    waitpid(child->pid, out_status, 0);
    stw_child_relay(child);
    for (size_t i = 0; i < STW_CLI_COUNT(child->relays); i++)
        close_relay(&child->relays[i], child->label);
    child->pid = 0;
    return true;
}

void stw_child_signal(const stw_child *child, int number) {
    if (child->pid) kill(child->pid, number);
}
