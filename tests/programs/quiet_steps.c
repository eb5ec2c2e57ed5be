/* Takes loop steps with a loss while any allocation or system call ends the process.
 *
 * Usage: quiet_steps RUN_DIRECTORY SAVE_STEPS. It exits 0 if it gets through. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <steward/loop.h>

enum { ALLOCATED = 3 };

static _Thread_local bool is_strict;

/* NOLINTBEGIN: glibc's own names, and its parameters' */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);

STW_API void *malloc(size_t size) {
    if (is_strict) _exit(ALLOCATED);
    return __libc_malloc(size);
}

STW_API void *calloc(size_t count, size_t size) {
    if (is_strict) _exit(ALLOCATED);
    return __libc_calloc(count, size);
}

STW_API void *realloc(void *memory, size_t size) {
    if (is_strict) _exit(ALLOCATED);
    return __libc_realloc(memory, size);
}
/* NOLINTEND */

/* For this thread. Reading the clock is a system call only on a machine with no vDSO clock. */
static bool forbid_system_calls(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.logdir = argv[1];
    options.save_steps = strtoll(argv[2], NULL, 10);
    options.summary_steps = 1000;
    options.progress_secs = 1e6;
    options.snapshot_limit = 0; /* so that the first save is over before the first step */

    float weight = 0;
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track(loop, "weight", STW_FLOAT32, &weight, 0, NULL);
    for (int64_t step; stw_loop_next(loop, &step);) {
        if (step == 1 && !(is_strict = forbid_system_calls())) return 2;
        if (step == 100) _exit(0);
        stw_loop_loss(loop, weight++);
    }
    return 1;
}
