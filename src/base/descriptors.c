#include "base/descriptors.h"

#include <fcntl.h>
#include <unistd.h>

/* Child processes need it too, so it stays open across an exec. Where there is no /dev/null, a
 * directory holds the number as well. */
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
