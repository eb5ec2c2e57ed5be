/* Opens a store and makes one call:
 *     store_tool URL open | list FOLDER | read NAME | write NAME TEXT | put DIRECTORY |
 *                    get DIRECTORY NAME... | copy FROM TO | remove NAME... | drop FOLDER
 *     store_tool PATH spelling
 * With STORE_TOOL_HOLD set, it prints "open" and waits for a line before the call. SIGINT does
 * nothing, and SIGUSR1 cancels the store. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "remote/rclone.h"

static stw_store *store;

static void on_signal(int number) {
    if (number == SIGUSR1) store->is_cancelled = true;
}

static stw_status *print_list(const char *folder) {
    stw_objects objects = {0};
    stw_status *status = stw_store_list(store, folder, &objects);
    for (size_t i = 0; i < objects.count; i++)
        printf("%" PRIu64 " %s\n", objects.items[i].size, objects.items[i].name);
    stw_objects_free(&objects);
    return status;
}

static stw_status *print_object(const char *name) {
    stw_buffer bytes = {0};
    stw_status *status = store->operations->read(store, name, &bytes);
    if (bytes.count > 0) printf("%.*s", (int)bytes.count, (const char *)bytes.items);
    stw_buffer_free(&bytes);
    return status;
}

static stw_status *call(const char *verb, char **words, size_t count) {
    const stw_store_operations *calls = store->operations;
    if (strcmp(verb, "list") == 0) return print_list(words[0]);
    if (strcmp(verb, "read") == 0) return print_object(words[0]);
    if (strcmp(verb, "write") == 0)
        return calls->write(store, words[0], (stw_bytes){words[1], strlen(words[1])});
    if (strcmp(verb, "put") == 0) return calls->put(store, words[0]);
    if (strcmp(verb, "get") == 0)
        return calls->get(store, &(stw_names){.items = words + 1, .count = count - 1}, words[0]);
    if (strcmp(verb, "copy") == 0) return calls->copy(store, words[0], words[1]);
    if (strcmp(verb, "remove") == 0)
        return calls->remove(store, &(stw_names){.items = words, .count = count});
    if (strcmp(verb, "drop") == 0) return calls->abort_incomplete(store, words[0]);
    return strcmp(verb, "open") == 0 ? NULL : stw_status_create(STW_INVALID_ARGUMENT, verb);
}

static stw_status *run(int argc, char **argv) {
    if (argc < 3) return stw_status_create(STW_INVALID_ARGUMENT, "give a URL and a verb");
    if (strcmp(argv[2], "spelling") == 0) return stw_rclone_refuse_native_path(argv[1]);
    stw_url url;
    STW_TRY(stw_url_parse(argv[1], &url));
    STW_TRY(stw_store_open(&url, &store));
    struct sigaction action = {.sa_handler = on_signal};
    (void)sigaction(SIGINT, &action, NULL);
    (void)sigaction(SIGUSR1, &action, NULL);
    if (getenv("STORE_TOOL_HOLD") && puts("open") >= 0 && fflush(stdout) == 0) (void)getchar();
    return call(argv[2], argv + 3, (size_t)argc - 3);
}

int main(int argc, char **argv) {
    stw_status *status = run(argc, argv);
    stw_store_close(store);
    if (!status) return 0;
    (void)fprintf(stderr, "%s: %s\n", stw_code_name(stw_status_code(status)),
                  stw_status_message(status));
    stw_status_free(status);
    return 1;
}
