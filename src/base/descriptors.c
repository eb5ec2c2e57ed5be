#include "base/descriptors.h"

#include <fcntl.h>
#include <unistd.h>

/* The placeholder stays open across an exec, since child processes need it too. Where there is no
 * /dev/null, a directory serves to occupy the number. */
static int open_placeholder(void) {
    int descriptor = open("/dev/null", O_RDWR);
    return descriptor >= 0 ? descriptor : open("/", O_PATH);
}

/* open() takes the lowest free number. dup2() could replace what another thread has just opened. */
__attribute__((constructor)) void stw_fill_standard_descriptors(void) {
    for (int number = STDIN_FILENO; number <= STDERR_FILENO; number++) {
        int placeholder = fcntl(number, F_GETFD) < 0 ? open_placeholder() : -1;
        if (placeholder > STDERR_FILENO) (void)close(placeholder);
    }
}
