#include "checkpoint/recovery.h"

#include <string.h>

#include "base/proto.h"
#include "checkpoint/catalog.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/files.h"
#include "format/state_file.h"

static stw_status *bring_back(const char *directory, const char *previous, const char *name) {
    stw_path prefix;
    STW_TRY(stw_path_format(&prefix, "%s/%s", directory, name));
    STW_TRY(
        stw_checkpoint_transfer(directory, previous, STW_PART_REST, prefix.text, stw_fs_duplicate));
    STW_TRY(stw_fs_sync(directory));
    STW_TRY(stw_checkpoint_transfer(directory, previous, STW_PART_INDEX, prefix.text,
                                    stw_fs_duplicate));
    return stw_fs_sync(directory);
}

/* A plan names its own checkpoint as garbage only if there was none of that name to replace. */
static bool is_new_name(const Stw__CommitPlan *plan) {
    return plan->n_garbage > 0 && strcmp(plan->garbage[plan->n_garbage - 1], plan->checkpoint) == 0;
}

static stw_status *resolve_replacement(const char *directory, const Stw__CommitPlan *plan) {
    const char *name = stw_path_base(plan->checkpoint);
    stw_path previous;
    STW_TRY(stw_path_format(&previous, "%s" STW_PREVIOUS, name));
    bool arrived = false;
    bool has_previous = false;
    STW_TRY(stw_checkpoint_exists(directory, name, &arrived));
    if (!arrived) {
        STW_TRY(stw_checkpoint_remove(directory, name));
        STW_TRY(stw_checkpoint_exists(directory, previous.text, &has_previous));
    }
    if (has_previous) STW_TRY(bring_back(directory, previous.text, name));
    STW_TRY(stw_fs_remove_partial_copy(directory));
    return arrived && is_new_name(plan) ? NULL : stw_checkpoint_remove(directory, previous.text);
}

/* If the state file or the newest checkpoint cannot be read, nothing is deleted. */
static stw_status *delete_garbage(const char *directory, const Stw__CommitPlan *plan) {
    if (plan->n_garbage == 0) return NULL;
    stw_names listed = {0};
    stw_checkpoint newest = {0};
    stw_status *doubt = stw_state_file_read(directory, stw_path_base(plan->state_file), &listed);
    if (!doubt) doubt = stw_checkpoint_open_in(directory, listed.items[listed.count - 1], &newest);

    stw_status *status = NULL;
    for (size_t i = 0; !doubt && !status && i < plan->n_garbage; i++) {
        const char *name = stw_path_base(plan->garbage[i]);
        if (!stw_names_contain(&listed, name) && !stw_note_find_best(newest.note, name))
            status = stw_checkpoint_remove(directory, name);
    }
    stw_checkpoint_close(&newest);
    stw_names_free(&listed);
    return doubt ? stw_status_ignore(doubt, STW_BAD_STATE_CODES) : status;
}

static stw_status *move_abandoned(const char *directory, const Stw__CommitPlan *plan) {
    stw_path folder;
    STW_TRY(stw_path_format(&folder, "%s/%s", directory, stw_path_base(plan->folder)));
    STW_TRY(
        stw_status_ignore(stw_fs_make_directory(folder.text), STW_CODE_BIT(STW_ALREADY_EXISTS)));
    STW_TRY(stw_fs_sync(directory));
    for (size_t i = 0; i < plan->n_abandoned; i++) {
        const char *name = stw_path_base(plan->abandoned[i]);
        stw_path prefix;
        STW_TRY(stw_path_format(&prefix, "%s/%s", folder.text, name));
        STW_TRY(stw_checkpoint_transfer(directory, name, STW_PART_ALL, prefix.text, stw_fs_rename));
    }
    return stw_fs_sync(folder.text);
}

/* A rewind has happened once the state file ends with its checkpoint. */
static stw_status *finish_rewind(const char *directory, const Stw__CommitPlan *plan) {
    if (!plan->folder) return NULL;
    stw_names listed = {0};
    stw_status *status = stw_state_file_read(directory, stw_path_base(plan->state_file), &listed);
    bool has_happened = !status && strcmp(listed.items[listed.count - 1], plan->checkpoint) == 0;
    stw_names_free(&listed);
    return has_happened ? move_abandoned(directory, plan)
                        : stw_status_ignore(status, STW_BAD_STATE_CODES);
}

static stw_status *follow_plan(const char *directory, const Stw__CommitPlan *plan, bool is_synced) {
    /* The decisions below rest on what the directory holds, so that must be durable first. */
    if (!is_synced) STW_TRY(stw_fs_sync(directory));
    STW_TRY(resolve_replacement(directory, plan));
    bool has_only_added = is_synced && plan->n_garbage == 1 && is_new_name(plan);
    if (!has_only_added) STW_TRY(delete_garbage(directory, plan));
    STW_TRY(finish_rewind(directory, plan));
    return stw_fs_sync(directory); /* durable before the plan is deleted */
}

stw_status *stw_recover_commit(const stw_owner *owner, const char *staging_name, bool is_synced) {
    stw_path staging, plan_file;
    STW_TRY(stw_path_format(&staging, "%s/%s", owner->guarded.text, staging_name));
    STW_TRY(stw_path_format(&plan_file, "%s/" STW_PLAN_FILE, staging.text));
    stw_buffer bytes = {0};
    stw_status *status = stw_fs_read(plan_file.text, STW_STATE_FILE_LIMIT, &bytes);
    ProtobufCMessage *plan = NULL;
    if (!status)
        status = stw_proto_unpack(&stw__commit_plan__descriptor, stw_buffer_bytes(&bytes), &plan);
    status = plan ? follow_plan(owner->guarded.text, (Stw__CommitPlan *)plan, is_synced)
                  : stw_status_ignore(status, STW_DAMAGE_CODES);
    stw_proto_free(plan);
    stw_buffer_free(&bytes);
    if (status) return status;
    /* A launch that has lost the directory may still be writing its shard, which does no harm. */
    return stw_status_ignore(stw_fs_remove_tree(staging.text),
                             STW_CODE_BIT(STW_FAILED_PRECONDITION));
}

/* A rename that an older launch began before it lost its marker may still be waiting in the kernel.
 * Once its source is gone it has either happened or will fail, so what we read next stays true. */
static stw_status *remove_staged_files(const stw_owner *owner, const char *staging_name) {
    stw_path staging, file;
    STW_TRY(stw_path_format(&staging, "%s/%s", owner->guarded.text, staging_name));
    stw_names names = {0};
    stw_status *status = stw_fs_list(staging.text, &names);
    for (size_t i = 0; !status && i < names.count; i++) {
        if (strcmp(names.items[i], STW_PLAN_FILE) == 0) continue;
        status = stw_path_format(&file, "%s/%s", staging.text, names.items[i]);
        if (!status) status = stw_fs_remove_tree(file.text);
    }
    stw_names_free(&names);
    return stw_status_ignore(status,
                             STW_CODE_BIT(STW_NOT_FOUND) | STW_CODE_BIT(STW_FAILED_PRECONDITION));
}

stw_status *stw_recover_all(const stw_owner *owner) {
    stw_names names = {0};
    stw_status *status = stw_fs_list(owner->guarded.text, &names);
    for (size_t i = 0; !status && i < names.count; i++) {
        if (strncmp(names.items[i], STW_STAGING, strlen(STW_STAGING)) != 0) continue;
        status = remove_staged_files(owner, names.items[i]);
        if (!status) status = stw_recover_commit(owner, names.items[i], false);
    }
    stw_names_free(&names);
    return stw_owner_confirm(owner, status);
}
