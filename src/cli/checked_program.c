#include "cli/checked_program.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/lock.h"
#include "cli/memory.h"
#include "cli/process_tree.h"
#include "cli/signals.h"
#include "cli/text.h"

enum { CANNOT_RUN = 127, POLL_MILLISECONDS = 10, SILENT_SECS = 60, SHOWN_BYTES = 8192 };

static const char *in_scratch(const stw_checked_program *self, const char *name) {
    return stw_cli_format("%s/%s", self->scratch, name);
}

/* ---- The scratch directory ---- */

static stw_status *make_scratch(stw_checked_program *self) {
    const char *parent = getenv("TMPDIR");
    if (!parent || !*parent) parent = P_tmpdir;
    char *real_parent = STW_CLI_NEW(char, PATH_MAX);
    if (realpath(parent, real_parent))
        self->scratch = mkdtemp(stw_cli_format("%s/steward-check-XXXXXX", real_parent));
    if (self->scratch) return NULL;
    return stw_status_from_errno(errno, "cannot make a scratch directory in '%s' (see TMPDIR)",
                                 parent);
}

/* The address names the directory through a descriptor, since it has room for only a short path. */
static stw_status *listen_for_reports(stw_checked_program *self) {
    int directory = open(self->scratch, O_PATH | O_CLOEXEC);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" STW_CHECK_SOCKET,
                   directory);
    if (directory >= 0) self->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (self->listener >= 0 && !bind(self->listener, (struct sockaddr *)&address, sizeof address) &&
        !listen(self->listener, SOMAXCONN) && !close(directory))
        return NULL;
    return stw_status_from_errno(errno, "cannot make a socket in '%s'", self->scratch);
}

stw_status *stw_checked_program_open(stw_checked_program *self, char **command) {
    *self = (stw_checked_program){command, .listener = -1, .signals = -1, .connection = -1};
    sigset_t signals = *stw_cli_stop_signals();
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGCHLD);
    stw_cli_block_sigpipe();
    STW_TRY(stw_process_tree_begin(&signals));
    self->signals = signalfd(-1, &signals, SFD_CLOEXEC);
    if (self->signals < 0) return stw_status_from_errno(errno, "cannot wait for signals");
    return make_scratch(self);
}

stw_status *stw_checked_program_close(stw_checked_program *self) {
    stw_checked_program_kill(self);
    return self->scratch ? stw_fs_remove_tree(self->scratch) : NULL;
}

/* ---- The process ---- */

static _Noreturn void exec_program(const stw_checked_program *self) {
    sigset_t none;
    sigemptyset(&none);
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    int output = open(in_scratch(self, "output"), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (setpgid(0, 0) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
        dup2(nothing, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
        dup2(output, STDERR_FILENO) >= 0 && setenv(STW_CHECK_VARIABLE, self->scratch, true) == 0 &&
        sigprocmask(SIG_SETMASK, &none, NULL) == 0)
        execvp(self->command[0], self->command);
    stw_log(STW_LOG_ERROR, "cannot run '%s': %s", self->command[0], strerror(errno));
    _exit(CANNOT_RUN);
}

/* Each launch has a new socket, so that no report of a killed one is left waiting. */
stw_status *stw_checked_program_start(stw_checked_program *self, bool resumes) {
    if (!resumes) STW_TRY(stw_fs_remove_tree(in_scratch(self, STW_CHECK_FILES)));
    STW_TRY(stw_fs_remove(in_scratch(self, STW_CHECK_SOCKET)));
    STW_TRY(listen_for_reports(self));
    pid_t child = fork();
    if (child < 0) return stw_status_from_errno(errno, "cannot start '%s'", self->command[0]);
    if (child == 0) exec_program(self);
    (void)setpgid(child, child); /* as the child does, whichever comes first */
    self->leader = child;
    return NULL;
}

static void close_socket(int *socket) {
    if (*socket >= 0) (void)close(*socket); /* it holds nothing that could be lost */
    *socket = -1;
}

/* The sockets close last, or the program would see an error and go on to its end. */
void stw_checked_program_kill(stw_checked_program *self) {
    if (self->leader) stw_process_tree_kill(self->leader);
    self->leader = 0;
    close_socket(&self->connection);
    close_socket(&self->listener);
}

void stw_checked_program_show_output(const stw_checked_program *self) {
    FILE *output = fopen(in_scratch(self, "output"), "re");
    if (!output) return;
    char text[SHOWN_BYTES];
    if (fseek(output, -SHOWN_BYTES, SEEK_END) != 0) clearerr(output); /* it is shorter */
    size_t size = fread(text, 1, sizeof text, output);
    (void)fclose(output);
    if (size == 0) return;
    stw_log(STW_LOG_INFO, "the program's output ends with:");
    stw_cli_escape(stderr, text, size, "\n\t");
    if (text[size - 1] != '\n') (void)fputc('\n', stderr);
}

/* ---- Reports ---- */

/* Leaves `out` unchanged if the process dies while it reports. */
static stw_status *receive(stw_checked_program *self, stw_check_report *out) {
    struct ucred peer;
    self->connection = accept4(self->listener, NULL, NULL, SOCK_CLOEXEC);
    if (self->connection < 0 ||
        getsockopt(self->connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}))
        return stw_status_from_errno(errno, "cannot hear from the program");
    self->reporter = peer.pid;
    if (recv(self->connection, out, sizeof *out, 0) <= 0) close_socket(&self->connection);
    out->text[sizeof out->text - 1] = '\0';
    if (self->connection < 0 || out->version == STW_CHECK_VERSION) return NULL;
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "the program has another release of libsteward: check it with the "
                             "`steward` of that release");
}

/* The leader is left unreaped, so that its process group id cannot be reused before the kill. */
static stw_status *take_signal(stw_checked_program *self, stw_check_report *out) {
    struct signalfd_siginfo signal;
    siginfo_t end = {0};
    if (read(self->signals, &signal, sizeof signal) < 0 ||
        waitid(P_PID, (id_t)self->leader, &end, WEXITED | WNOHANG | WNOWAIT) != 0)
        return stw_status_from_errno(errno, "cannot wait for the program");
    if (signal.ssi_signo != SIGCHLD) {
        self->stop_signal = (int)signal.ssi_signo;
        return stw_status_format(STW_CANCELLED, "the check was interrupted");
    }
    if (!end.si_pid) return NULL;
    bool has_exited = end.si_code == CLD_EXITED;
    out->version = STW_CHECK_VERSION;
    out->event = has_exited && end.si_status == 0 ? STW_CHECK_ENDED : STW_CHECK_FAILED;
    (void)snprintf(out->text, sizeof out->text, "it %s %d",
                   has_exited ? "exited with status" : "was ended by signal", end.si_status);
    return NULL;
}

/* Detects a library that ignores the check: every release holds a lock file open in its run
 * directory, which then lies outside the scratch directory. */
static stw_status *check_for_real_run(const stw_checked_program *self) {
    stw_path lock, directory;
    if (!stw_process_tree_has_open(STW_LOCK_FILE, &lock)) return NULL;
    if (strstr(lock.text, stw_path_base(self->scratch))) return NULL;
    STW_TRY(stw_path_parent(lock.text, &directory));
    return stw_status_format(
        STW_FAILED_PRECONDITION,
        "the program opened its real run '%s', so it was killed; that run resumes as after any "
        "kill. Link it with this release of libsteward, and let " STW_CHECK_VARIABLE " reach it",
        directory.text);
}

static void warn_of_silence(double *at) {
    if (stw_now() < *at) return;
    *at = STW_FOREVER;
    stw_log(STW_LOG_WARNING,
            "the program has begun no loop or session in %d s. If it has none, it is running to "
            "its end: stop it with Ctrl-C",
            SILENT_SECS);
}

stw_status *stw_checked_program_next(stw_checked_program *self, bool is_in_scratch,
                                     stw_check_report *out) {
    /* If this fails the reporter is dead, and the exit that follows says more. */
    if (self->connection >= 0) (void)send(self->connection, "", 1, MSG_NOSIGNAL);
    close_socket(&self->connection);
    *out = (stw_check_report){0};
    for (double warn_at = stw_now() + SILENT_SECS; !out->version;) {
        struct pollfd polled[] = {{self->signals, POLLIN, 0}, {self->listener, POLLIN, 0}};
        if (poll(polled, 2, is_in_scratch ? -1 : POLL_MILLISECONDS) < 0 && errno != EINTR)
            return stw_status_from_errno(errno, "cannot wait for the program");
        if (polled[0].revents) {
            STW_TRY(take_signal(self, out));
        } else if (polled[1].revents) {
            STW_TRY(receive(self, out));
        } else if (!is_in_scratch) {
            STW_TRY(check_for_real_run(self));
            warn_of_silence(&warn_at);
        }
    }
    return NULL;
}
