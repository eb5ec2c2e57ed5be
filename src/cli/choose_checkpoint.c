#include "cli/choose_checkpoint.h"

#include <string.h>

#include <steward/log.h>

#include "cli/memory.h"

bool stw_cli_was_deleted(const char *directory, const char *prefix, const stw_status *failure) {
    if (!failure) return false;
    stw_checkpoint_list *list = NULL;
    stw_status_free(stw_checkpoint_list_read(directory, &list));
    bool is_gone = list != NULL;
    const stw_checkpoint_info *info;
    for (size_t i = 0; is_gone && (info = stw_checkpoint_list_at(list, i)); i++)
        is_gone = strcmp(info->prefix, prefix) != 0;
    stw_checkpoint_list_destroy(list);
    return is_gone;
}

static bool is_stale(const char *directory, const stw_checkpoint_list *list) {
    const stw_checkpoint_info *info;
    for (size_t i = 0; (info = stw_checkpoint_list_at(list, i)); i++)
        if ((i == 0 || info->best_rank) &&
            stw_cli_was_deleted(directory, info->prefix, info->damage))
            return true;
    return false;
}

stw_status *stw_cli_lost_race(const char *directory) {
    return stw_status_format(STW_UNAVAILABLE,
                             "'%s' deleted a checkpoint before it could be opened, %d times: try "
                             "again, or have the run keep more",
                             directory, STW_CLI_RACE_TRIES);
}

stw_status *stw_cli_list_checkpoints(const char *directory, stw_checkpoint_list **out) {
    for (int tries = 0; tries < STW_CLI_RACE_TRIES; tries++) {
        STW_TRY(stw_checkpoint_list_read(directory, out));
        if (!is_stale(directory, *out)) return NULL;
        stw_checkpoint_list_destroy(*out);
        *out = NULL;
    }
    return stw_cli_lost_race(directory);
}

static void warn_of_damage(const stw_checkpoint_list *list, const stw_checkpoint_info *chosen,
                           bool best) {
    const stw_checkpoint_info *info;
    for (size_t i = 0; (info = stw_checkpoint_list_at(list, i)) && (best || info != chosen); i++)
        if (info->damage && (!best || info->best_rank))
            stw_log(STW_LOG_WARNING, "passing over '%s': %s", info->prefix,
                    stw_status_message(info->damage));
}

stw_status *stw_cli_choose_checkpoint(const char *directory, bool best, const char **out) {
    stw_checkpoint_list *list;
    STW_TRY(stw_cli_list_checkpoints(directory, &list));
    const stw_checkpoint_info *chosen =
        best ? stw_checkpoint_list_best(list) : stw_checkpoint_list_latest(list);
    warn_of_damage(list, chosen, best);
    *out = chosen ? stw_cli_format("%s", chosen->prefix) : NULL;
    stw_checkpoint_list_destroy(list);
    if (*out) return NULL;
    return stw_status_format(STW_NOT_FOUND, "'%s' has no %s", directory,
                             best ? "best checkpoint: train with --keep-best, or leave --best out"
                                  : "checkpoint that opens: name the --logdir of a run");
}

/* Only STW_NOT_FOUND is retried. The checkpoint is often gone too after a long export that failed
 * for another reason, and repeating that would not help. */
stw_status *stw_cli_use_checkpoint(const char *directory, bool best, const char **prefix,
                                   stw_cli_checkpoint_fn *use, void *user) {
    for (int tries = 0; tries < STW_CLI_RACE_TRIES; tries++) {
        stw_status *status = use(user, *prefix);
        bool is_missing = stw_status_code(status) == STW_NOT_FOUND;
        if (!is_missing || !stw_cli_was_deleted(directory, *prefix, status)) return status;
        stw_status_free(status);
        STW_TRY(stw_cli_choose_checkpoint(directory, best, prefix));
    }
    return stw_cli_lost_race(directory);
}
