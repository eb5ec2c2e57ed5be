/* This bypasses base/fs.h and the replaceable clock, since a child process is real even where a
 * test has replaced those. */
#include "remote/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/descriptors.h"

enum { STREAMS = 3, ATTEMPTS = 3, POLL_MILLISECONDS = 20, CANNOT_START = 127 };

typedef struct child {
    const stw_command *command;
    int streams[STREAMS]; /* files in memory, which never fill up as pipes do */
    pid_t pid;
    int wait_status;
    bool has_ended;
} child;

static bool is_program(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode) && access(path, X_OK) == 0;
}

bool stw_process_find(const char *name, stw_path *out) {
    const char *folders = getenv("PATH");
    if (!folders) folders = "/usr/local/bin:/usr/bin:/bin";
    while (*folders) {
        size_t size = strcspn(folders, ":");
        stw_path path;
        stw_status *status = stw_path_format(&path, "%.*s/%s", (int)size, folders, name);
        if (!status) status = stw_path_absolute(path.text, out);
        bool is_found = !status && size > 0 && is_program(out->text);
        stw_status_free(status);
        if (is_found) return true;
        folders += size + (folders[size] == ':');
    }
    return false;
}

/* ---- Streams ---- */

static stw_status *failure(const child *self, const char *verb) {
    return stw_status_from_errno(errno, "cannot %s '%s'", verb, self->command->program);
}

static stw_status *open_streams(child *self) {
    stw_fill_standard_descriptors();
    for (int i = 0; i < STREAMS; i++) {
        self->streams[i] = memfd_create("steward", MFD_CLOEXEC);
        if (self->streams[i] < 0) return failure(self, "make a stream for");
    }
    stw_bytes input = self->command->input;
    for (size_t done = 0; done < input.size;) {
        ssize_t size =
            pwrite(self->streams[STDIN_FILENO], input.data + done, input.size - done, (off_t)done);
        if (size < 0 && errno != EINTR) return failure(self, "write the input of");
        if (size > 0) done += (size_t)size;
    }
    return NULL;
}

/* Appends what `out` does not have yet. */
static stw_status *read_stream(const child *self, int stream, stw_buffer *out) {
    enum { CHUNK = 1 << 16 };
    for (;;) {
        STW_TRY(STW_RESERVE(out, CHUNK + 1));
        ssize_t size =
            pread(self->streams[stream], out->items + out->count, CHUNK, (off_t)out->count);
        if (size < 0 && errno != EINTR) return failure(self, "read the output of");
        if (size > 0) out->count += (size_t)size;
        out->items[out->count] = 0;
        if (size == 0) return NULL;
    }
}

static stw_status *close_streams(const child *self, stw_status *status) {
    for (int i = 0; i < STREAMS; i++)
        if (self->streams[i] >= 0 && close(self->streams[i]) != 0 && !status)
            status = failure(self, "close a stream of");
    return status;
}

/* ---- Starting ---- */

static void close_inherited(long limit) {
#ifdef SYS_close_range
    if (syscall(SYS_close_range, STREAMS, ~0U, 0) == 0) return;
#endif
    for (long fd = STREAMS; fd < limit; fd++) (void)syscall(SYS_close, fd);
}

/* This shares the parent's memory, so it makes nothing but system calls. */
__attribute__((noreturn, noinline)) static void exec_child(const child *self, pid_t parent,
                                                           long descriptor_limit) {
    struct sigaction by_default = {.sa_handler = SIG_DFL};
    for (int number = 1; number < NSIG; number++) (void)sigaction(number, &by_default, NULL);
    /* The parent may have died before prctl(). */
    if (setsid() < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
        _exit(CANNOT_START);
    for (int i = 0; i < STREAMS; i++)
        if (dup2(self->streams[i], i) < 0) _exit(CANNOT_START);
    close_inherited(descriptor_limit);
    sigset_t none;
    (void)sigemptyset(&none);
    (void)sigprocmask(SIG_SETMASK, &none, NULL);
    const stw_command *command = self->command;
    execve(command->program, (char *const *)command->arguments,
           (char *const *)command->environment);
    _exit(CANNOT_START);
}

/* fork() would copy the page tables of a huge process, and posix_spawn() cannot ask for a signal at
 * the parent's death. */
__attribute__((noinline)) static pid_t spawn(const child *self, pid_t parent, long limit) {
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    pid_t pid = vfork();
    if (pid == 0) exec_child(self, parent, limit);
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    return pid;
}

/* Signals are blocked, so that no handler of the program's runs in the child. */
static stw_status *start(child *self) {
    sigset_t all, before;
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, &before);
    self->pid = spawn(self, getpid(), sysconf(_SC_OPEN_MAX));
    stw_status *status = self->pid < 0 ? failure(self, "start") : NULL;
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}

/* ---- Waiting ---- */

static stw_status *check_not_cancelled(const stw_command *command) {
    if (command->is_cancelled && *command->is_cancelled)
        return stw_status_format(STW_CANCELLED, "the call was cancelled");
    if (command->deadline > 0 && stw_system_clock.now() >= command->deadline)
        return stw_status_format(STW_DEADLINE_EXCEEDED, "'%s' took too long", command->program);
    return NULL;
}

static stw_status *reap(child *self, int flags) {
    pid_t pid;
    do pid = waitpid(self->pid, &self->wait_status, flags);
    while (pid < 0 && errno == EINTR);
    self->has_ended = pid != 0;
    if (pid >= 0) return NULL;
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "cannot learn how '%s' ended: the program must not ignore SIGCHLD, or "
                             "wait for children that are not its own",
                             self->command->program);
}

/* Returns a descriptor that becomes readable when the child ends. On an old kernel it returns -1,
 * and poll() just sleeps. */
static int watch(pid_t pid) {
#ifdef SYS_pidfd_open
    return (int)syscall(SYS_pidfd_open, pid, 0);
#else
    (void)pid;
    return -1;
#endif
}

/* Returns once the child has ended, or must be killed. */
static stw_status *await(child *self, int watcher, stw_buffer *errors) {
    const char *fatal_text = self->command->fatal_text;
    for (;;) {
        (void)poll(&(struct pollfd){.fd = watcher, .events = POLLIN}, 1, POLL_MILLISECONDS);
        STW_TRY(reap(self, WNOHANG));
        STW_TRY(read_stream(self, STDERR_FILENO, errors));
        if (self->has_ended) return NULL;
        if (fatal_text && strstr((const char *)errors->items, fatal_text)) return NULL;
        STW_TRY(check_not_cancelled(self->command));
    }
}

static stw_status *finish(child *self, stw_outcome *out) {
    int watcher = watch(self->pid);
    stw_status *status = await(self, watcher, &out->errors);
    if (watcher >= 0 && close(watcher) != 0 && !status) status = failure(self, "watch");
    if (self->has_ended) {
        int how = self->wait_status;
        out->exit_code = WIFSIGNALED(how) ? 128 + WTERMSIG(how) : WEXITSTATUS(how);
        return status;
    }
    out->exit_code = 1;
    (void)kill(-self->pid, SIGKILL); /* with its own children, such as a password command */
    (void)kill(self->pid, SIGKILL);
    return stw_status_first(status, reap(self, 0));
}

static stw_status *run_once(const stw_command *command, stw_outcome *out) {
    STW_TRY(check_not_cancelled(command));
    child self = {.command = command, .streams = {-1, -1, -1}};
    out->output.count = out->errors.count = 0;
    stw_status *status = open_streams(&self);
    if (!status) status = start(&self);
    if (!status) status = finish(&self, out);
    if (!status) status = read_stream(&self, STDOUT_FILENO, &out->output);
    return close_streams(&self, status);
}

stw_status *stw_process_run(const stw_command *command, stw_outcome *out) {
    /* A scheduler sends SIGTERM to every process of a job, just as the last upload matters most. */
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        STW_TRY(run_once(command, out));
        if (out->exit_code == CANNOT_START && out->errors.count == 0)
            return stw_status_format(STW_FAILED_PRECONDITION,
                                     "cannot run '%s': check that it is built for this system",
                                     command->program);
        if (out->exit_code <= 128 || out->exit_code >= 128 + NSIG) return NULL;
    }
    return stw_status_format(STW_UNKNOWN, "'%s' was killed %d times, last by signal %d",
                             command->program, ATTEMPTS, out->exit_code - 128);
}

void stw_outcome_free(stw_outcome *outcome) {
    stw_buffer_free(&outcome->output);
    stw_buffer_free(&outcome->errors);
}
