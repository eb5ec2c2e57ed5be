#include "data/files.h"

#include <ctype.h>
#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/map.h"
#include "data/room.h"
#include "data/text.h"

#define WILDCARDS "*?["

stw_status *stw_in_file(const stw_data_file *file, stw_status *status) {
    status = stw_data_advise_on_memory(status);
    if (file->from_pattern) status = stw_status_annotate(status, "'%s'", file->path);
    return stw_status_annotate(status, "'%s' for input '%s'", file->source, file->input);
}

/* Fills in the path and the id of `file`, and appends it. */
static stw_status *add_file(stw_data_file file, const char *path, stw_data_files *files) {
    if (files->count == STW_DATA_MAX_FILES)
        return stw_bad_data("the input has more than the limit of %d files; join them into fewer, "
                            "or export a tf.data dataset with the model",
                            STW_DATA_MAX_FILES);
    struct stat info;
    if (stat(path, &info) != 0) return stw_status_from_errno(errno, "cannot read '%s'", path);
    file.id = (stw_file_id){info.st_dev, info.st_ino};
    STW_TRY(STW_RESERVE(files, 1));
    STW_TRY(stw_copy_text(path, &file.path));
    files->items[files->count++] = file;
    return NULL;
}

/* glob() gives its error callback no user pointer. */
static _Thread_local stw_status *listing_error;

static int on_listing_error(const char *path, int error) {
    if (error == ENOENT || error == ENOTDIR) return 0;
    listing_error = stw_status_first(
        listing_error, stw_status_from_errno(error, "cannot list the directory '%s'", path));
    return 1;
}

/* glob() reports an unreadable directory only if it has to list it, so it would silently leave one
 * out of "day-?/rows.csv". This gives "day-?/[r]ows.csv", from malloc(), or NULL. */
static char *with_every_directory_listed(const char *pattern) {
    char *result = malloc(3 * strlen(pattern) + 1), *out = result;
    if (!result) return NULL;
    const char *first_wildcard = pattern + strcspn(pattern, WILDCARDS);
    for (const char *at = pattern; *at; at++) {
        bool starts_plain_name = at > first_wildcard && at[-1] == '/' &&
                                 strcspn(at, WILDCARDS) >= strcspn(at, "/") &&
                                 (isalnum((unsigned char)*at) || *at == '_');
        if (starts_plain_name) *out++ = '[';
        *out++ = *at;
        if (starts_plain_name) *out++ = ']';
    }
    *out = '\0';
    return result;
}

static int in_natural_order(const void *a, const void *b) {
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

static stw_status *add_matches(stw_data_file file, const char *pattern, stw_data_files *files) {
    if (!strpbrk(pattern, WILDCARDS)) return NULL;
    char *listed = with_every_directory_listed(pattern);
    if (!listed) return stw_out_of_memory();
    glob_t found = {0};
    /* NOLINTNEXTLINE(concurrency-mt-unsafe): it is safe without GLOB_TILDE */
    int result = glob(listed, GLOB_NOSORT, on_listing_error, &found);
    free(listed);
    stw_status *status = listing_error;
    listing_error = NULL;
    if (!status && result == GLOB_NOSPACE) status = stw_out_of_memory();
    if (result == 0) qsort(found.gl_pathv, found.gl_pathc, sizeof(char *), in_natural_order);
    file.from_pattern = true;
    for (size_t i = 0; !status && result == 0 && i < found.gl_pathc; i++)
        status = add_file(file, found.gl_pathv[i], files);
    globfree(&found);
    return status;
}

static stw_status *add_if_present(stw_data_file file, const char *path, stw_data_files *files) {
    struct stat info;
    return stat(path, &info) == 0 ? add_file(file, path, files) : NULL;
}

typedef stw_status *add_fn(stw_data_file file, const char *path, stw_data_files *files);

/* A path may contain colons, so this tries the whole source as the path, and then cuts it at each
 * colon from the right. */
static stw_status *add_longest(stw_data_file file, add_fn *add, stw_data_files *files) {
    char *path = strdup(file.source);
    if (!path) return stw_out_of_memory();
    size_t before = files->count;
    stw_status *status = add(file, path, files);
    for (char *colon; !status && files->count == before && (colon = strrchr(path, ':'));) {
        *colon = '\0';
        const char *rest = file.source + (colon - path) + 1;
        file.selector = *rest ? rest : NULL;
        status = add(file, path, files);
    }
    free(path);
    return status;
}

static stw_status *add_source(stw_data_file file, stw_data_files *files) {
    size_t before = files->count;
    STW_TRY(add_longest(file, add_if_present, files));
    if (files->count == before) STW_TRY(add_longest(file, add_matches, files));
    if (files->count > before) return NULL;
    if (strpbrk(file.source, WILDCARDS))
        return stw_status_format(STW_NOT_FOUND, "no file matches the pattern");
    return add_file(file, file.source, files); /* fails, with the system's reason */
}

/* Two members of one .npz archive count as two files. */
static stw_status *check_new(stw_data_file *file, stw_map *seen) {
    bool is_member = file->selector && stw_ends_with(file->path, ".npz");
    char *key = stw_format("%ju %ju %s", (uintmax_t)file->id.device, (uintmax_t)file->id.inode,
                           is_member ? file->selector : "");
    if (!key) return stw_out_of_memory();
    const stw_data_file *earlier = stw_map_get_text(seen, key);
    stw_status *status = earlier ? stw_bad_data("the file is given twice, first as '%s'; list "
                                                "each file once",
                                                earlier->path)
                                 : stw_map_put_text(seen, key, file);
    free(key);
    return status;
}

stw_status *stw_data_files_find(const char *input, const char *const *sources, size_t count,
                                stw_data_files *out) {
    for (size_t i = 0; i < count; i++) {
        stw_data_file file = {.input = input, .source = sources[i]};
        STW_TRY(stw_in_file(&file, add_source(file, out)));
    }
    stw_map seen = {0};
    stw_status *status = NULL;
    for (size_t i = 0; !status && i < out->count; i++)
        status = stw_in_file(&out->items[i], check_new(&out->items[i], &seen));
    stw_map_free(&seen);
    return status;
}

void stw_data_files_free(stw_data_files *files) {
    for (size_t i = 0; i < files->count; i++) free(files->items[i].path);
    free(files->items);
    *files = (stw_data_files){0};
}
