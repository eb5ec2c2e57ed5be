#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <steward/log.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/path.h"
#include "lifecycle/preemption.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static stw_names messages;
static stw_names texts;
static stw_path scratch;

static const char *remember(stw_names *names, const char *line) {
    pthread_mutex_lock(&mutex);
    if (stw_names_add(names, line)) abort();
    const char *copy = names->items[names->count - 1];
    pthread_mutex_unlock(&mutex);
    return copy;
}

static void capture(void *user, stw_log_level level, const char *message) {
    (void)user, (void)level;
    if (getenv("STEWARD_TEST_LOG")) (void)fprintf(stderr, "log: %s\n", message);
    remember(&messages, message);
}

int test_set_up(void **state) {
    (void)state;
    const char *parent = getenv("TMPDIR");
    assert_ok(stw_path_format(&scratch, "%s/steward-test-XXXXXX", parent ? parent : "/tmp"));
    stw_log_set_handler(capture, NULL);
    return mkdtemp(scratch.text) ? chdir(scratch.text) : -1;
}

int test_tear_down(void **state) {
    (void)state;
    stw_preemption_enter(
        false); /* a request that the test has left standing must not stop the next */
    stw_status_free(stw_preemption_leave(false, stw_preempted_status()));
    stw_clock_replace(&stw_system_clock);
    stw_fs_replace(&stw_system_fs);
    stw_log_set_handler(NULL, NULL);
    stw_names_free(&messages);
    stw_names_free(&texts);
    assert_ok(stw_fs_remove_tree(scratch.text));
    return chdir("/");
}

bool test_status_is(stw_status *status, stw_code code, const char *part) {
    bool matches = stw_status_code(status) == code && strstr(stw_status_message(status), part);
    if (!matches)
        print_error("wanted %s \"%s\"\n   got %s \"%s\"\n", stw_code_name(code), part,
                    stw_code_name(stw_status_code(status)), stw_status_message(status));
    stw_status_free(status);
    return matches;
}

bool test_text_contains(const char *whole, const char *part) {
    if (whole && strstr(whole, part)) return true;
    print_error("\"%s\" is not in \"%s\"\n", part, whole ? whole : "(NULL)");
    return false;
}

bool test_keep_waiting(double *give_up) {
    if (*give_up == 0) *give_up = stw_system_clock.now() + 30;
    stw_system_clock.sleep(0.0005);
    return stw_system_clock.now() < *give_up;
}

size_t logged(const char *part) {
    size_t count = 0;
    pthread_mutex_lock(&mutex);
    for (size_t i = 0; i < messages.count; i++) count += strstr(messages.items[i], part) != NULL;
    pthread_mutex_unlock(&mutex);
    return count;
}

const char *text(const char *format, ...) {
    char *line = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&line, format, arguments) < 0) abort();
    va_end(arguments);
    const char *copy = remember(&texts, line);
    free(line);
    return copy;
}

const char *fixture(const char *path) {
    return text("%s/%s", STEWARD_FIXTURES, path);
}

bool file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool is_staging(const char *directory) {
    stw_names names = {0};
    stw_status_free(stw_fs_list(directory, &names));
    bool found = false;
    for (size_t i = 0; i < names.count; i++) found |= strstr(names.items[i], "staging") != NULL;
    stw_names_free(&names);
    return found;
}

const char *files_in(const char *directory) {
    stw_names names = {0};
    char *joined = NULL;
    assert_ok(stw_fs_list(directory, &names));
    assert_ok(stw_names_join(&names, &joined));
    const char *copy = remember(&texts, joined);
    free(joined);
    stw_names_free(&names);
    return copy;
}

const char *read_text(const char *path) {
    stw_buffer contents = {0};
    assert_ok(stw_fs_read(path, SIZE_MAX, &contents));
    const char *copy = remember(&texts, (char *)contents.items);
    stw_buffer_free(&contents);
    return copy;
}

void write_text(const char *path, const char *contents) {
    assert_ok(stw_fs_remove(path));
    assert_ok(stw_fs_write(path, contents, strlen(contents)));
}
