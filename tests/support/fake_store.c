#include "support/fake_store.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/fs.h"
#include "remote/cache.h"
#include "support/test.h"

enum { CLOCK_SPEED = 50 };

typedef struct {
    stw_store base;
    stw_path url;
} fake;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static fake_hooks hooks;
static stw_objects were_put, were_got;
static struct { stw_names removals, writes; /* the files of the latter are in "late" */ } late;

/* ---- One object. These need the mutex. ---- */

static stw_status *changed(void) {
    if (hooks.on_change) hooks.on_change();
    return NULL;
}

static stw_status *copy_file(const char *from, const char *directory, const char *name,
                             stw_objects *record) {
    stw_path to;
    struct stat about;
    stw_status *missing = stw_fs_stat(from, &about);
    if (missing) return stw_status_ignore(missing, STW_CODE_BIT(STW_NOT_FOUND));
    STW_TRY(stw_cache_make_parents(directory, name, &to));
    STW_TRY(stw_fs_remove(to.text));
    STW_TRY(stw_fs_copy(from, to.text));
    return record ? stw_objects_add(record, name, (uint64_t)about.st_size) : NULL;
}

typedef stw_status *effect_fn(const char *name, void *argument);

static stw_status *put_one(const char *name, void *directory) {
    stw_path from;
    STW_TRY(stw_path_format(&from, "%s/%s", (char *)directory, name));
    STW_TRY(copy_file(from.text, "store", name, &were_put));
    return changed();
}

static stw_status *get_one(const char *name, void *directory) {
    stw_path from;
    STW_TRY(stw_path_format(&from, "store/%s", name));
    return copy_file(from.text, directory, name, &were_got);
}

static stw_status *copy_one(const char *name, void *source) {
    stw_path from;
    STW_TRY(stw_path_format(&from, "store/%s", (char *)source));
    STW_TRY(copy_file(from.text, "store", name, NULL));
    return changed();
}

static stw_status *write_in(const char *directory, const char *name, const stw_bytes *bytes) {
    stw_path path;
    STW_TRY(stw_cache_make_parents(directory, name, &path));
    STW_TRY(stw_fs_remove(path.text));
    return stw_fs_write(path.text, bytes->data, bytes->size);
}

static stw_status *write_one(const char *name, void *bytes) {
    STW_TRY(write_in("store", name, bytes));
    return changed();
}

static stw_status *remove_one(const char *name, void *unused) {
    (void)unused;
    stw_path path;
    STW_TRY(stw_path_format(&path, "store/%s", name));
    STW_TRY(stw_fs_remove(path.text));
    *strrchr(path.text, '/') = '\0';
    if (strchr(name, '/')) stw_status_free(stw_fs_remove_directory(path.text));
    return changed();
}

static stw_status *read_one(const char *name, void *out) {
    stw_path path;
    STW_TRY(stw_path_format(&path, "store/%s", name));
    return stw_status_ignore(stw_fs_read(path.text, SIZE_MAX, out), STW_CODE_BIT(STW_NOT_FOUND));
}

static stw_status *list_one(const char *folder, void *out) {
    stw_names names = {0};
    stw_status *status =
        stw_status_ignore(stw_fs_list_tree("store", &names), STW_CODE_BIT(STW_NOT_FOUND));
    for (size_t i = names.count; !status && i-- > 0;) {
        const char *name = names.items[i];
        if (*folder && (strncmp(name, folder, strlen(folder)) != 0 || name[strlen(folder)] != '/'))
            continue;
        stw_path path;
        struct stat about;
        status = stw_path_format(&path, "store/%s", name);
        if (!status) status = stw_fs_stat(path.text, &about);
        if (!status) status = stw_objects_add(out, name, (uint64_t)about.st_size);
    }
    stw_names_free(&names);
    return status;
}

/* ---- One call ---- */

static stw_status *put_off(effect_fn *effect, const char *name, void *argument) {
    if (effect == remove_one) return stw_names_add(&late.removals, name);
    if (effect != write_one) return NULL;
    STW_TRY(write_in("late", name, argument));
    return stw_names_add(&late.writes, name);
}

static stw_status *call(stw_store *store, const char *operation, const stw_names *names,
                        effect_fn *effect, void *argument) {
    const fake_call about = {((fake *)store)->url.text, operation,
                             names->count ? names->items[0] : ""};
    fake_fault fault = hooks.before ? hooks.before(&about) : FAKE_WORKS;
    if (store->is_cancelled) return stw_status_format(STW_CANCELLED, "cancelled");
    size_t left = fault == FAKE_FAILS           ? names->count
                  : fault == FAKE_FAILS_HALFWAY ? (names->count + 1) / 2
                                                : 0;
    stw_status *status = NULL;
    for (size_t i = names->count; !status && i-- > left;) {
        pthread_mutex_lock(&mutex);
        status = fault == FAKE_ARRIVES_LATE ? put_off(effect, names->items[i], argument)
                                            : effect(names->items[i], argument);
        pthread_mutex_unlock(&mutex);
    }
    if (hooks.after) hooks.after(&about);
    if (status || fault == FAKE_WORKS) return status;
    return stw_status_format(STW_UNKNOWN, "cannot %s '%s': an injected fault", operation,
                             about.url);
}

#define ONE(name) (&(stw_names){(char *[]){(char *)(name)}, .count = 1})

static stw_status *list(stw_store *store, const char *folder, stw_objects *out) {
    if (fnmatch("*://*/*/*", ((fake *)store)->url.text, 0) == 0) return NULL;
    return call(store, "list", ONE(folder), list_one, out);
}

static stw_status *read_object(stw_store *store, const char *name, stw_buffer *out) {
    return call(store, "read", ONE(name), read_one, out);
}

static stw_status *write_object(stw_store *store, const char *name, stw_bytes bytes) {
    return call(store, "write", ONE(name), write_one, &bytes);
}

static stw_status *put(stw_store *store, const char *directory) {
    stw_names names = {0};
    stw_status *status = stw_fs_list_tree(directory, &names);
    if (!status) status = call(store, "put", &names, put_one, (void *)directory);
    stw_names_free(&names);
    return status;
}

static stw_status *get(stw_store *store, const stw_names *names, const char *directory) {
    return call(store, "get", names, get_one, (void *)directory);
}

static stw_status *copy(stw_store *store, const char *from, const char *to) {
    return call(store, "copy", ONE(to), copy_one, (void *)from);
}

static stw_status *remove_objects(stw_store *store, const stw_names *names) {
    return call(store, "remove", names, remove_one, NULL);
}

static stw_status *abort_incomplete(stw_store *store, const char *folder) {
    (void)folder;
    return call(store, "abort_incomplete", &(stw_names){0}, NULL, NULL);
}

static void close_store(stw_store *store) {
    free(store);
}

static stw_status *open_store(const stw_url *url, stw_store **out) {
    static const stw_store_operations operations = {
        list, read_object,    write_object,     put,        get,
        copy, remove_objects, abort_incomplete, close_store};
    fake *self = malloc(sizeof *self);
    if (!self) return stw_out_of_memory();
    *self = (fake){{.operations = &operations}, url->text};
    *out = &self->base;
    return NULL;
}

/* ---- The test's side ---- */

static double fast_now(void) {
    return CLOCK_SPEED * stw_system_clock.now();
}

static void fast_sleep(double seconds) {
    stw_system_clock.sleep(seconds / CLOCK_SPEED);
}

static void fast_wait(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline) {
    stw_system_clock.wait(condition, lock, deadline / CLOCK_SPEED);
}

static int skip_sync(int fd) {
    (void)fd;
    return 0;
}

void fake_store_start(fake_hooks given) {
    static stw_clock clock;
    static stw_fs fs;
    clock = (stw_clock){fast_now, stw_system_clock.wall_time, fast_sleep, fast_wait};
    fs = stw_system_fs;
    fs.fsync = skip_sync;
    stw_clock_replace(&clock);
    stw_fs_replace(&fs);
    stw_store_replace(open_store);
    hooks = given;
    stw_objects_free(&were_put);
    stw_objects_free(&were_got);
    assert_ok(stw_fs_remove_tree("store"));
    assert_ok(stw_fs_remove_tree("cache"));
    assert_int_equal(setenv("STEWARD_CACHE", "cache", true), 0);
}

void fake_store_deliver(void) {
    pthread_mutex_lock(&mutex);
    stw_status *status = NULL;
    for (size_t i = 0; !status && i < late.writes.count; i++)
        status = put_one(late.writes.items[i], "late");
    for (size_t i = 0; !status && i < late.removals.count; i++)
        status = remove_one(late.removals.items[i], NULL);
    stw_names_free(&late.writes);
    stw_names_free(&late.removals);
    pthread_mutex_unlock(&mutex);
    assert_ok(status);
}

static uint64_t sum(const stw_objects *record, const char *pattern) {
    uint64_t bytes = 0;
    pthread_mutex_lock(&mutex);
    for (size_t i = 0; i < record->count; i++)
        if (fnmatch(pattern, record->items[i].name, 0) == 0) bytes += record->items[i].size;
    pthread_mutex_unlock(&mutex);
    return bytes;
}

uint64_t fake_bytes_put(const char *pattern) {
    return sum(&were_put, pattern);
}

uint64_t fake_bytes_got(const char *pattern) {
    return sum(&were_got, pattern);
}

static size_t search(const char *pattern, const char **out_last) {
    stw_objects objects = {0};
    pthread_mutex_lock(&mutex);
    stw_status *status = list_one("", &objects);
    pthread_mutex_unlock(&mutex);
    assert_ok(status);
    stw_objects_sort(&objects);
    size_t count = 0;
    for (size_t i = 0; i < objects.count; i++)
        if (fnmatch(pattern, objects.items[i].name, 0) == 0)
            count++, *out_last = text("store/%s", objects.items[i].name);
    stw_objects_free(&objects);
    return count;
}

size_t fake_count(const char *pattern) {
    return search(pattern, &(const char *){NULL});
}

const char *fake_path(const char *pattern) {
    const char *last = "";
    assert_true(search(pattern, &last) > 0);
    return last;
}
