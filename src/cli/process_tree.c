#include "cli/process_tree.h"

#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void wait_for_child(pid_t child, const sigset_t *signals) {
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        int number = sigwaitinfo(signals, NULL);
        if (number > 0 && number != SIGCHLD) kill(child, number);
    }
    exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

/* setsid() keeps the child out of a kill of the parent's whole process group. */
stw_status *stw_process_tree_begin(const sigset_t *signals) {
    bool is_ready = signal(SIGCHLD, SIG_DFL) != SIG_ERR && !sigprocmask(SIG_BLOCK, signals, NULL);
    pid_t parent = getpid(), child = is_ready ? fork() : -1;
    if (child > 0) wait_for_child(child, signals);
    if (child == 0 && setsid() > 0 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 &&
        prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && getppid() == parent)
        return NULL;
    return stw_status_from_errno(errno, "cannot start a process");
}

/* ---- Walking the tree. A process may end at any time, so a file that is gone is no error. ---- */

typedef bool visit_fn(void *user, pid_t process);

/* Free `out` with globfree(). */
static void list_in_proc(pid_t process, const char *pattern, glob_t *out) {
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/%s", process, pattern);
    *out = (glob_t){0};
    (void)glob(path, GLOB_NOSORT, NULL, out);
}

/* Whether `visit` returns true for one of the children of `parent`. */
static bool any_child(pid_t parent, visit_fn *visit, void *user) {
    glob_t lists;
    list_in_proc(parent, "task/*/children", &lists);
    bool is_found = false;
    for (size_t i = 0; !is_found && i < lists.gl_pathc; i++) {
        FILE *list = fopen(lists.gl_pathv[i], "re");
        for (char word[16]; list && !is_found && fscanf(list, "%15s", word) == 1;)
            is_found = visit(user, (pid_t)strtol(word, NULL, 10));
        if (list) (void)fclose(list);
    }
    globfree(&lists);
    return is_found;
}

static bool kill_child(void *unused, pid_t child) {
    (void)unused;
    return kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child;
}

/* Parents die before their children, so that a script does not go on to its next command. */
void stw_process_tree_kill(pid_t leader) {
    if (kill(-leader, SIGKILL) == 0)
        while (waitpid(-leader, NULL, 0) > 0) {}
    while (any_child(getpid(), kill_child, NULL)) {}
}

typedef struct {
    const char *name;
    stw_path *path;
} file_search;

static bool has_open(void *user, pid_t process) { /* NOLINT(misc-no-recursion) */
    const file_search *search = user;
    char *path = search->path->text;
    glob_t links;
    list_in_proc(process, "fd/*", &links);
    bool is_found = false;
    for (size_t i = 0; !is_found && i < links.gl_pathc; i++) {
        ssize_t length = readlink(links.gl_pathv[i], path, PATH_MAX - 1);
        path[length > 0 ? length : 0] = '\0';
        is_found = strcmp(stw_path_base(path), search->name) == 0;
    }
    globfree(&links);
    return is_found || any_child(process, has_open, user);
}

bool stw_process_tree_has_open(const char *name, stw_path *out) {
    return any_child(getpid(), has_open, &(file_search){name, out});
}
