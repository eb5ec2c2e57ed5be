/* What the benchmark's programs share. Each prints lines of "name value" for run.py to gather. */
#ifndef STW_BENCH_H
#define STW_BENCH_H

#include <steward/steward.h>

enum { MIB = 1 << 20, ROUNDS = 5, SAVE_ROUNDS = 11, TENSORS = 64 };

/* Ends the program on an error. */
void must(stw_status *status);
void *must_have(void *pointer);
void must_hold(bool condition, const char *task);

double now(void);
void report(const char *name, double value);
double peak_mib(void);
double resident_mib(void);
double written_mib(void); /* by all of the process's threads so far */

/* Returns once a background save of `step` has been committed, and then once it has cleaned up. */
void wait_for_commit(int64_t step);
void wait_for_clean_up(void);

/* The same for a run directory that matches `pattern`, and not for "run". */
void wait_for_commit_in(const char *pattern, int64_t step);

/* Takes steps from one save to the fourth save after it. Reports their mean time as "step", and as
 * "undisturbed" the mean of the steps that no save overlapped. The machine's speed drifts too much
 * for a separate run to be the baseline. */
void report_whole_run(double (*time_step)(void *user), void *user);

typedef struct {
    const char *name;
    void (*run)(const char *argument);
} job;

/* Runs the job that argv[1] names with argv[2], with a log of warnings only. */
int run_job(const job *jobs, size_t count, int argc, char **argv);

#endif
