#include "base/process_age.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"

static double loaded_at;

__attribute__((constructor)) static void note_loading(void) {
    loaded_at = stw_system_clock.now();
}

/* In clock ticks since the boot. It is 0 without /proc, and in some sandboxes. */
static double read_start_ticks(void) {
    enum { NAME_FIELD = 2, START_FIELD = 22 };
    char line[1024] = "";
    int file = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
    if (file < 0) return 0;
    ssize_t length = read(file, line, sizeof line - 1);
    (void)close(file);
    const char *at = length > 0 ? strrchr(line, ')') : NULL; /* the name may hold spaces */
    for (int field = NAME_FIELD; at && field < START_FIELD; field++) at = strchr(at + 1, ' ');
    return at ? (double)strtoull(at, NULL, 10) : 0;
}

double stw_process_age(void) {
    double start = read_start_ticks() / (double)sysconf(_SC_CLK_TCK);
    struct timespec now;
    if (start <= 0 || clock_gettime(CLOCK_BOOTTIME, &now) != 0)
        return stw_system_clock.now() - loaded_at;
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9 - start;
}
