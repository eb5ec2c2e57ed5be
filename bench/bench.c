#include "bench.h"

#include <glob.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

void must(stw_status *status) {
    if (status) exit(stw_exit_status(status));
}

void must_hold(bool condition, const char *task) {
    if (!condition) exit(stw_exit_status(stw_status_format(STW_INTERNAL, "cannot %s", task)));
}

void *must_have(void *pointer) {
    must_hold(pointer, "get memory or a file");
    return pointer;
}

double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

void report(const char *name, double value) {
    printf("%s %.9g\n", name, value);
}

double peak_mib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (double)usage.ru_maxrss / 1024;
}

double resident_mib(void) {
    malloc_trim(0); /* free memory that the allocator still holds does not count */
    char pages[128] = "";
    FILE *file = must_have(fopen("/proc/self/statm", "r"));
    must_have(fgets(pages, sizeof pages, file));
    (void)fclose(file);
    return strtod(must_have(strchr(pages, ' ')), NULL) * (double)sysconf(_SC_PAGESIZE) / MIB;
}

double written_mib(void) {
    char counts[512] = "";
    FILE *file = must_have(fopen("/proc/self/io", "r"));
    must_hold(fread(counts, 1, sizeof counts - 1, file) > 0, "read /proc/self/io");
    (void)fclose(file);
    const char *line = must_have(strstr(counts, "wchar:"));
    return strtod(line + strlen("wchar:"), NULL) / MIB;
}

static bool exists(const char *pattern) {
    glob_t found;
    bool is_found = glob(pattern, 0, NULL, &found) == 0;
    globfree(&found);
    return is_found;
}

void wait_for_commit_in(const char *pattern, int64_t step) {
    char index[64], state[64];
    (void)snprintf(index, sizeof index, "%s/model.ckpt-%" PRId64 ".index", pattern, step);
    (void)snprintf(state, sizeof state, "%s/.steward-staging-*/state", pattern);
    while (!exists(index) || exists(state)) usleep(1000);
}

void wait_for_commit(int64_t step) {
    wait_for_commit_in("run", step);
}

static bool is_saving(void) {
    return exists("run/.steward-staging-*");
}

void wait_for_clean_up(void) {
    while (is_saving()) usleep(1000);
}

void report_whole_run(double (*time_step)(void *user), void *user) {
    enum { SAVES = 4 };
    do time_step(user);
    while (is_saving()); /* the initial state, which has its own figure */
    while (!is_saving()) time_step(user);
    double all = 0, undisturbed = 0, previous = 0;
    int count = 0, undisturbed_count = 0;
    for (int saves = 0, quiet_looks = 0; saves < SAVES; count++) {
        double secs = time_step(user);
        bool is_quiet = !is_saving();
        all += secs;
        saves += !is_quiet && quiet_looks > 0;
        quiet_looks = is_quiet ? quiet_looks + 1 : 0;
        if (quiet_looks >= 3) undisturbed += previous, undisturbed_count++;
        previous = secs;
    }
    report("step", all / count);
    report("undisturbed", undisturbed / undisturbed_count);
}

static void log_warnings(void *user, stw_log_level level, const char *message) {
    (void)user;
    if (level != STW_LOG_INFO) (void)fprintf(stderr, "%s\n", message);
}

int run_job(const job *jobs, size_t count, int argc, char **argv) {
    stw_log_set_handler(log_warnings, NULL);
    for (size_t i = 0; argc == 3 && i < count; i++) {
        if (strcmp(jobs[i].name, argv[1]) != 0) continue;
        jobs[i].run(argv[2]);
        return 0;
    }
    (void)fprintf(stderr, "usage: %s JOB ARGUMENT; bench/run.py calls this\n", argv[0]);
    return 2;
}
