#include "checkpoint/claims.h"

#include "base/check_mode.h"
#include "base/fs.h"

typedef struct stw_held_directory {
    dev_t device; /* with the inode, the same for every spelling of the path */
    ino_t inode;
    stw_run_directory *directory;
    size_t holders;
    size_t claims[STW_CLAIM_CHIEF + 1]; /* how many of those have each kind */
} held_directory;

static held_directory *find(const stw_claims *claims, const struct stat *about,
                            const stw_run_directory *directory) {
    for (size_t i = 0; i < claims->held.count; i++) {
        held_directory *held = &claims->held.items[i];
        if (about ? held->device == about->st_dev && held->inode == about->st_ino
                  : held->directory == directory)
            return held;
    }
    return NULL;
}

static stw_status *hold(stw_claims *claims, const char *path, const struct stat *about,
                        stw_claim claim, stw_run_directory **out) {
    held_directory *held = find(claims, about, NULL);
    if (!held && claim == STW_CLAIM_IF_HELD) return NULL;
    if (held && claim == STW_CLAIM_CHIEF && held->claims[claim] > 0)
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "the run directory '%s' is locked by another run in this "
                                 "process: close that one first",
                                 path);
    if (!held) {
        STW_TRY(STW_RESERVE(&claims->held, 1));
        held = &claims->held.items[claims->held.count];
        *held = (held_directory){.device = about->st_dev, .inode = about->st_ino};
        STW_TRY(stw_run_directory_open(path, &held->directory));
        claims->held.count++;
    }
    held->holders++;
    held->claims[claim]++;
    *out = held->directory;
    return NULL;
}

stw_status *stw_claim_directory(stw_claims *claims, const char *path, stw_claim claim,
                                stw_run_directory **out) {
    *out = NULL;
    STW_TRY(stw_path_check_local(path));
    stw_path redirected;
    STW_TRY(stw_check_mode_redirect(&path, &redirected));
    if (claim >= STW_CLAIM_SAVING)
        STW_TRY(stw_status_annotate(stw_fs_make_directories(path),
                                    "cannot use '%s' as a run directory", path));
    struct stat about;
    stw_status *status = stw_fs_stat(path, &about);
    if (status && claim == STW_CLAIM_IF_HELD)
        return stw_status_ignore(status, STW_CODE_BIT(STW_NOT_FOUND));
    if (status) return status;

    pthread_mutex_lock(&claims->mutex);
    status = hold(claims, path, &about, claim, out);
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
