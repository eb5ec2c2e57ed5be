#include "cli/choose_checkpoint.h"

#include <steward/log.h>
#include <steward/run_directory.h>

#include "cli/memory.h"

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
    STW_TRY(stw_checkpoint_list_read(directory, &list));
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
