#include "checkpoint/claims.h"

#include <string.h>

#include "base/check_mode.h"
#include "base/fs.h"
#include "remote/rclone.h"

typedef struct stw_held_directory {
    dev_t device; /* with the inode, the same for every spelling of the path */
    ino_t inode;
    stw_run_directory *directory;
    size_t holders;
    size_t claims[STW_CLAIM_CHIEF + 1]; /* how many of the holders have each kind of claim */
} held_directory;

/* A directory as it was asked for: a URL, or else a local one. */
typedef struct {
    const char *url;
    struct stat about;
} identity;

static bool has_identity(const held_directory *held, const identity *wanted) {
    stw_uploader *uploader = stw_run_directory_uploader(held->directory);
    if (uploader)
        return wanted->url &&
               strcmp(wanted->url, stw_uploader_mirror(uploader)->url.text.text) == 0;
    return held->device == wanted->about.st_dev && held->inode == wanted->about.st_ino;
}

static held_directory *find(const stw_claims *claims, const identity *wanted,
                            const stw_run_directory *directory) {
    for (size_t i = 0; i < claims->held.count; i++) {
        held_directory *held = &claims->held.items[i];
        if (wanted ? has_identity(held, wanted) : held->directory == directory) return held;
    }
    return NULL;
}

static stw_status *hold(stw_claims *claims, const char *path, const identity *wanted,
                        stw_claim claim, stw_run_directory **out) {
    held_directory *held = find(claims, wanted, NULL);
    if (!held && claim == STW_CLAIM_IF_HELD) return NULL;
    if (held && claim == STW_CLAIM_CHIEF && held->claims[claim] > 0)
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "the run directory '%s' is locked by another run in this "
                                 "process: close that one first",
                                 path);
    if (!held) {
        STW_TRY(STW_RESERVE(&claims->held, 1));
        held = &claims->held.items[claims->held.count];
        *held = (held_directory){.device = wanted->about.st_dev, .inode = wanted->about.st_ino};
        STW_TRY(stw_run_directory_open(path, &held->directory));
        claims->held.count++;
    }
    held->holders++;
    held->claims[claim]++;
    *out = held->directory;
    return NULL;
}

/* Python's pathlib and os.path.abspath() make a local path of a URL. */
static stw_status *refuse_mangled_url(const char *path) {
    static const char *const schemes[] = {"s3:/",   "gs:/",    "az:/",    "abfs:/",  "abfss:/",
                                          "wasb:/", "wasbs:/", "https:/", "rclone:/"};
    for (size_t i = 0; i < STW_COUNT(schemes); i++) {
        const char *at = strstr(path, schemes[i]);
        if (!at || (at > path && at[-1] != '/')) continue;
        stw_path folder;
        bool exists = false;
        STW_TRY(stw_path_format(&folder, "%.*s%s", (int)(at - path), path, schemes[i]));
        STW_TRY(stw_fs_exists(folder.text, &exists));
        if (exists) continue;
        return stw_status_format(
            STW_INVALID_ARGUMENT,
            "it looks like a URL that was made into a local path: start it with "
            "'%s/', and in Python give it as a str",
            schemes[i]);
    }
    return NULL;
}

static stw_status *make_local(const char *path) {
    STW_TRY(refuse_mangled_url(path));
    STW_TRY(stw_rclone_refuse_native_path(path));
    return stw_fs_make_directories(path);
}

static stw_status *parse(const char *url, stw_url *out) {
    return stw_status_annotate(stw_url_parse(url, out), "cannot use '%s' as a run directory", url);
}

static stw_status *examine_local(const char *path, stw_claim claim, struct stat *out) {
    if (claim >= STW_CLAIM_SAVING)
        STW_TRY(stw_status_annotate(make_local(path), "cannot use '%s' as a run directory", path));
    return stw_fs_stat(path, out);
}

stw_status *stw_claim_directory(stw_claims *claims, const char *path, stw_claim claim,
                                stw_run_directory **out) {
    *out = NULL;
    STW_TRY(stw_path_check_given(path));
    stw_path redirected;
    STW_TRY(stw_check_mode_redirect(&path, &redirected));
    stw_url url;
    identity wanted = {.url = stw_path_is_url(path) ? url.text.text : NULL};
    stw_status *status = wanted.url ? parse(path, &url) : examine_local(path, claim, &wanted.about);
    if (status && claim == STW_CLAIM_IF_HELD)
        return stw_status_ignore(status, STW_CODE_BIT(STW_NOT_FOUND));
    if (status) return status;

    pthread_mutex_lock(&claims->mutex);
    status = hold(claims, path, &wanted, claim, out);
    pthread_mutex_unlock(&claims->mutex);
    return status;
}

void stw_unclaim_directory(stw_claims *claims, stw_run_directory *directory, stw_claim claim) {
    if (!directory) return;
    pthread_mutex_lock(&claims->mutex);
    held_directory *held = find(claims, NULL, directory);
    if (held) held->claims[claim]--;
    if (held && --held->holders == 0) {
        stw_run_directory_close(directory);
        *held = claims->held.items[--claims->held.count];
    }
    pthread_mutex_unlock(&claims->mutex);
}

bool stw_is_claimed_for_saving(stw_claims *claims, const stw_run_directory *directory) {
    pthread_mutex_lock(&claims->mutex);
    const held_directory *held = find(claims, NULL, directory);
    bool is_claimed = held && held->claims[STW_CLAIM_SAVING] > 0;
    pthread_mutex_unlock(&claims->mutex);
    return is_claimed;
}
