/* `steward` gets TensorFlow by executing `steward-tensorflow`, which links it. The process stays
 * the same, so a scheduler's signals and the exit status need no forwarding. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/memory.h"

#define PROGRAM "steward-tensorflow"

static stw_status *find_program(char **out) {
    char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        return stw_status_format(STW_NOT_FOUND, "cannot find " PROGRAM " without /proc: %s",
                                 strerror(errno));
    *strrchr(self, '/') = '\0';
    *out = stw_cli_format("%s/" PROGRAM, self);
    free(self);
    if (access(*out, X_OK) == 0) return NULL;
    return stw_status_format(
        STW_NOT_FOUND,
        "this needs TensorFlow, and the part of Steward that uses it, '%s', is "
        "not there. Install the package " PROGRAM ", or run `make` in Steward's source, "
        "which downloads TensorFlow and builds that part",
        *out);
}

/* Has the dynamic loader list the program's libraries into `listing`, as ldd does. */
static void list_libraries(char *program, int listing) {
    if (dup2(listing, STDOUT_FILENO) >= 0 && setenv("LD_TRACE_LOADED_OBJECTS", "1", true) == 0)
        execv(program, (char *[]){program, NULL});
    _exit(EXIT_FAILURE);
}

/* Checks that TensorFlow's libraries are found, since the loader would only exit with status 127
 * and give no advice. */
static stw_status *check_libraries(char *program) {
    int ends[2];
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0)
        return stw_status_format(STW_UNKNOWN, "cannot start '%s': %s", program, strerror(errno));
    if (child == 0) list_libraries(program, ends[1]);
    close(ends[1]);

    FILE *listing = stw_cli_require(fdopen(ends[0], "r"));
    const char *missing = NULL;
    for (char line[4096]; fgets(line, sizeof line, listing);)
        if (!missing && strstr(line, "tensorflow") && strstr(line, "=> not found"))
            missing = stw_cli_format("%.*s", (int)strcspn(line + 1, " "), line + 1);
    (void)fclose(listing);
    waitpid(child, NULL, 0);
    if (!missing) return NULL;
    return stw_status_format(
        STW_NOT_FOUND,
        "this needs TensorFlow, and %s was not found. Get it with `pip install "
        "--no-deps --target '%.*s/../" STEWARD_PRIVATE_LIBDIR "' " STEWARD_TENSORFLOW_WHEEL
        "`, or add the folder that holds it to LD_LIBRARY_PATH",
        missing, (int)(strlen(program) - strlen("/" PROGRAM)), program);
}

static stw_status *hand_over(void) {
    if (STEWARD_FOR_WHEEL)
        return stw_status_create(
            STW_NOT_FOUND,
            "this needs the part of Steward that uses TensorFlow, which the Python package "
            "steward-training does not have, even beside TensorFlow. Run `make install` in "
            "Steward's source, or install the Debian package " PROGRAM ". Then call that `steward` "
            "by its full path, since this one may come first in PATH");
    char *program = NULL;
    STW_TRY(find_program(&program));
    STW_TRY(check_libraries(program));
    execv(program, stw_cli_command_line());
    return stw_status_format(STW_UNKNOWN, "cannot start '%s': %s", program, strerror(errno));
}

const stw_tensorflow_jobs *stw_cli_need_tensorflow(void) {
    exit(stw_cli_finish(hand_over()));
}
