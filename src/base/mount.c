#include "base/mount.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static LIST_HEAD(, stw_mount) mounts;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_int count; /* so that a local run takes no lock */

void stw_mount_add(stw_mount *mount) {
    stw_status_rewrite_with(stw_mount_show_urls); /* users know a run by its URL */
    pthread_mutex_lock(&mutex);
    LIST_INSERT_HEAD(&mounts, mount, link);
    count++;
    pthread_mutex_unlock(&mutex);
}

void stw_mount_remove(stw_mount *mount) {
    pthread_mutex_lock(&mutex);
    if (mount->link.le_prev) {
        LIST_REMOVE(mount, link);
        count--;
    }
    pthread_mutex_unlock(&mutex);
}

/* What follows `folder` in `path`, or NULL if it is not inside. Doubled slashes count as one. */
static const char *rest_after(const char *folder, const char *path) {
    while (*folder && *folder == *path) {
        bool is_slash = *folder == '/';
        folder += is_slash ? strspn(folder, "/") : 1;
        path += is_slash ? strspn(path, "/") : 1;
    }
    return !*folder && (!*path || *path == '/') ? path : NULL;
}

stw_status *stw_mount_resolve(const char **path, stw_path *storage) {
    if (count == 0) return NULL;
    const char *rest = NULL;
    stw_path directory = {""};
    pthread_mutex_lock(&mutex);
    for (const stw_mount *mount = LIST_FIRST(&mounts); mount; mount = LIST_NEXT(mount, link)) {
        const char *its_rest = mount->is_uploaded ? rest_after(mount->url, *path) : NULL;
        if (!its_rest || (rest && its_rest <= rest)) continue;
        rest = its_rest;
        memccpy(directory.text, mount->directory, '\0', sizeof directory.text);
    }
    pthread_mutex_unlock(&mutex);
    if (!rest || strstr(rest, "/..")) return NULL;
    *path = storage->text;
    return stw_path_format(storage, "%s%s", directory.text, rest);
}

static const stw_mount *find(const char *path) {
    if (count == 0) return NULL;
    pthread_mutex_lock(&mutex);
    const stw_mount *mount = LIST_FIRST(&mounts);
    while (mount && !rest_after(mount->directory, path)) mount = LIST_NEXT(mount, link);
    pthread_mutex_unlock(&mutex);
    return mount;
}

bool stw_mount_is_placeholder(const char *path) {
    const stw_mount *mount = find(path);
    return mount && mount->is_placeholder(mount->user, path);
}

stw_status *stw_mount_fetch(const stw_names *paths) {
    const stw_mount *mount = paths->count > 0 ? find(paths->items[0]) : NULL;
    return mount ? mount->fetch(mount->user, paths) : NULL;
}

/* A hidden file, such as that of a save in progress, exists only in the cache, so its path is left
 * as it is. */
static char *show_url(const stw_mount *mount, const char *text, char *shown) {
    size_t length = strlen(mount->directory);
    for (const char *at = text; (at = strstr(at, mount->directory));) {
        if (strncmp(at + length, "/.", 2) == 0) {
            at += length;
            continue;
        }
        int before = (int)(at - text);
        char *next = stw_format("%.*s%s%s", before, text, mount->url, at + length);
        if (!next) break;
        free(shown);
        text = shown = next;
        at = text + before + strlen(mount->url);
    }
    return shown;
}

char *stw_mount_show_urls(const char *text) {
    if (count == 0) return NULL;
    char *shown = NULL;
    pthread_mutex_lock(&mutex);
    for (const stw_mount *mount = LIST_FIRST(&mounts); mount; mount = LIST_NEXT(mount, link))
        shown = show_url(mount, shown ? shown : text, shown);
    pthread_mutex_unlock(&mutex);
    return shown;
}
