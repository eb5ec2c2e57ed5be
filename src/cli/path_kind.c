#include "cli/path_kind.h"

#include <errno.h>
#include <fnmatch.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <steward/event_reader.h>

#include "base/path.h"
#include "cli/memory.h"
#include "format/safetensors.h"
#include "remote/mirror.h"

#define SAVED_MODEL_FILE "saved_model.pb"

bool stw_cli_exists(const char *path) {
    return access(path, F_OK) == 0;
}

static stw_located checkpoint(const char *prefix) {
    return (stw_located){STW_PATH_CHECKPOINT, prefix, prefix};
}

static stw_located safetensors(const char *file) {
    return (stw_located){STW_PATH_SAFETENSORS, file, file};
}

static stw_located saved_model(const char *directory) {
    return (stw_located){STW_PATH_SAVED_MODEL, directory,
                         stw_cli_format("%s/variables/variables", directory)};
}

static stw_located locate_file(const char *path) {
    const char *name = stw_path_base(path);
    if (fnmatch("*.index", name, 0) == 0 || fnmatch("*.data-[0-9]*-of-*[0-9]", name, 0) == 0)
        return checkpoint(stw_cli_format("%.*s", (int)(strrchr(path, '.') - path), path));
    if (strcmp(name, SAVED_MODEL_FILE) == 0)
        return saved_model(dirname(stw_cli_format("%s", path)));
    return (stw_located){stw_is_event_file(path) ? STW_PATH_EVENTS : STW_PATH_GRAPH, path, NULL};
}

/* ---- URLs ---- */

typedef struct open_url {
    stw_mirror *mirror;
    stw_path path;
    struct open_url *older;
} open_url;

static open_url *newest_url;

void stw_cli_close_urls(void) {
    for (; newest_url; newest_url = newest_url->older) stw_mirror_close(newest_url->mirror);
}

stw_status *stw_cli_open_url(const char **path, stw_url_use use) {
    const stw_mirror_options options = {use == STW_USE_CHECKPOINTS ? STW_NO_EVENTS : STW_ALL_EVENTS,
                                        .ignores_kept = use == STW_USE_TO_VERIFY};
    if (!stw_path_is_url(*path)) return NULL;
    open_url *url = STW_CLI_NEW(open_url, 1);
    STW_TRY(stw_mirror_for_reading(path, &url->path, options, &url->mirror));
    url->older = newest_url;
    newest_url = url;
    return stw_mirror_check_exists(url->mirror);
}

/* ---- Local paths ---- */

stw_status *stw_cli_locate(const char *path, stw_located *out) {
    struct stat about;
    stw_path found;
    STW_TRY(stw_safetensors_find(path, &found));
    if (stw_cli_exists(stw_cli_format("%s.index", path)))
        *out = checkpoint(path);
    else if (*found.text)
        *out = safetensors(stw_cli_format("%s", found.text));
    else if (stat(path, &about) != 0)
        return stw_status_format(
            STW_NOT_FOUND,
            "cannot read '%s': %s; name a model, a checkpoint, a run directory "
            "or an event file",
            path, strerror(errno));
    else if (!S_ISDIR(about.st_mode))
        *out = locate_file(path);
    else if (stw_cli_exists(stw_cli_format("%s/" SAVED_MODEL_FILE, path)))
        *out = saved_model(path);
    else
        *out = (stw_located){STW_PATH_RUN, path, NULL};
    return NULL;
}
