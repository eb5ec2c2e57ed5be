#include "group/entries.h"

#include <string.h>
#include <sys/param.h>

#include "base/box.h"
#include "base/log.h"
#include "format/crc32c.h"
#include "state/sharing.h"

/* A check across ranks: each rank computes one number for each entry, and all ranks then examine
 * the gathered numbers. `column` is an entry's position in the latest exchange. */
typedef struct {
    uint64_t (*number)(const stw_state_entry *entry);
    /* Returns true if the entry's numbers are wrong, and then appends the reason to `faults`. */
    bool (*find_fault)(const stw_state_entry *entry, const stw_peers *peers, size_t column,
                       stw_line *faults);
} check;

enum { BATCH = STW_GROUP_MESSAGE_SIZE / sizeof(uint64_t), MOST_NAMED = 8 };

static uint64_t number_of(const stw_peers *peers, int rank, size_t column) {
    return ((const uint64_t *)stw_peers_part(peers, rank))[column];
}

/* Returns the first rank whose number differs from rank 0's, or 0 if all agree. */
static int first_differing_rank(const stw_peers *peers, size_t column) {
    for (int rank = 1; rank < peers->group.size; rank++)
        if (number_of(peers, rank, column) != number_of(peers, 0, column)) return rank;
    return 0;
}

static stw_status *run_check(stw_peers *peers, const stw_entries *entries, check how,
                             stw_line *faults) {
    for (size_t first = 0, wrong = 0; first < entries->count; first += BATCH) {
        uint64_t mine[BATCH];
        size_t count = MIN(BATCH, entries->count - first);
        for (size_t i = 0; i < count; i++) mine[i] = how.number(&entries->items[first + i]);
        STW_TRY(stw_peers_exchange_large(peers, mine, count * sizeof *mine));
        for (size_t i = 0; i < count && wrong < MOST_NAMED; i++)
            wrong += how.find_fault(&entries->items[first + i], peers, i, faults);
    }
    return NULL;
}

/* ---- Names, types and shapes ---- */

static uint64_t describe(const stw_state_entry *entry) {
    const stw_tensor_info whole = stw_state_entry_whole(entry);
    const int32_t kind[] = {(int32_t)whole.dtype, (int32_t)entry->sharing};
    uint32_t crc = stw_crc32c(stw_crc32c(0, kind, sizeof kind), whole.name, strlen(whole.name));
    return stw_crc32c(crc, whole.dims, (size_t)whole.rank * sizeof *whole.dims);
}

/* Only hashes are exchanged, so a rank can name only its own entries. At the first mismatch, each
 * of the two ranks that differ reports its entry at that position. */
static stw_status *compare_descriptions(stw_peers *peers, const stw_entries *entries) {
    size_t most = entries->count;
    STW_TRY(stw_peers_exchange(peers, STW_ABOUT_ENTRIES, &(uint64_t){most}, sizeof(uint64_t)));
    for (int rank = 0; rank < peers->group.size; rank++)
        most = MAX(most, number_of(peers, rank, 0));
    for (size_t first = 0; first < most; first += BATCH) {
        uint64_t mine[BATCH] = {0};
        for (size_t i = 0; i < BATCH && first + i < entries->count; i++)
            mine[i] = describe(&entries->items[first + i]) + 1;
        STW_TRY(stw_peers_exchange_large(peers, mine, sizeof mine));
        for (size_t i = 0; i < BATCH; i++) {
            int other = first_differing_rank(peers, i);
            if (!other) continue;
            bool is_mine = mine[i] && (peers->group.rank == 0 || peers->group.rank == other);
            return !is_mine
                       ? NULL
                       : stw_status_format(STW_INVALID_ARGUMENT,
                                           "ranks 0 and %d track different replicas or shards, "
                                           "at or just before '%s' in order of name: all need "
                                           "the same names, types and whole shapes",
                                           other, entries->items[first + i].info.name);
        }
    }
    return NULL;
}

/* ---- Shards ---- */

static uint64_t box_signature(const stw_state_entry *entry) {
    return stw_box_signature(entry->info.rank, entry->offsets, entry->info.dims);
}

static uint64_t whole_signature(const stw_state_entry *entry) {
    return stw_box_signature(entry->info.rank, NULL, stw_state_entry_whole(entry).dims);
}

static bool find_cover_fault(const stw_state_entry *entry, const stw_peers *peers, size_t column,
                             stw_line *faults) {
    if (entry->sharing != STW_SHARD) return false;
    uint64_t sum = 0;
    for (int rank = 0; rank < peers->group.size; rank++)
        sum = stw_box_signature_add(sum, number_of(peers, rank, column));
    if (sum == whole_signature(entry)) return false;
    stw_line_append(faults, "%s'%s'", *faults->text ? ", " : "", entry->info.name);
    return true;
}

static stw_status *check_cover(stw_peers *peers, const stw_entries *entries) {
    stw_line faults = {""};
    if (peers)
        STW_TRY(run_check(peers, entries, (check){box_signature, find_cover_fault}, &faults));
    for (size_t i = 0; !peers && !*faults.text && i < entries->count; i++)
        if (box_signature(&entries->items[i]) != whole_signature(&entries->items[i]))
            stw_line_append(&faults, "'%s'", entries->items[i].info.name);
    if (!*faults.text) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "the shards of %s leave a gap or overlap: each element must be in the "
                             "shard of just one rank, in a group of %d",
                             faults.text, stw_peers_size(peers));
}

static stw_status *check_layout(stw_peers *peers, const stw_entries *shared) {
    if (peers) STW_TRY(stw_peers_agree(peers, compare_descriptions(peers, shared)));
    return check_cover(peers, shared);
}

stw_status *stw_group_check_layout(stw_peers *peers, const stw_state *state) {
    stw_entries all = {0}, shared = {0};
    stw_status *status = stw_state_list(state, NULL, NULL, 0, &all);
    if (!status) status = stw_entries_list_shared(&all, &shared);
    status = stw_peers_agree(peers, status);
    if (!status) status = check_layout(peers, &shared);
    stw_entries_free(&all);
    stw_entries_free(&shared);
    return status;
}

/* ---- Replicas ---- */

static uint64_t replica_checksum(const stw_state_entry *entry) {
    return entry->sharing == STW_REPLICA ? entry->checksum : 0;
}

static stw_status *take_checksums(stw_entries *shared) {
    for (size_t i = 0; i < shared->count; i++) {
        stw_state_entry *entry = &shared->items[i];
        if (entry->sharing == STW_REPLICA && !entry->is_frozen)
            STW_TRY(stw_state_entry_checksum(entry, &entry->checksum));
    }
    return NULL;
}

static bool find_replica_fault(const stw_state_entry *entry, const stw_peers *peers, size_t column,
                               stw_line *faults) {
    int other = first_differing_rank(peers, column);
    if (other)
        stw_line_append(faults, "%s'%s' on ranks 0 and %d", *faults->text ? ", " : "",
                        entry->info.name, other);
    return other != 0;
}

static stw_status *check_replicas(stw_peers *peers, const stw_entries *shared) {
    stw_line faults = {""};
    if (peers)
        STW_TRY(run_check(peers, shared, (check){replica_checksum, find_replica_fault}, &faults));
    if (!*faults.text) return NULL;
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "replicas differ: %s. Give them the same start and the same updates, "
                             "or track them as each rank's own with stw_loop_track()",
                             faults.text);
}

/* ---- A save ---- */

stw_status *stw_group_check_save(stw_peers *peers, const stw_entries *all) {
    stw_entries shared = {0};
    stw_status *status = stw_entries_list_shared(all, &shared);
    if (!status && peers) status = take_checksums(&shared);
    status = stw_peers_agree(peers, status);
    bool may_have_changed = false;
    for (size_t i = 0; i < shared.count; i++) may_have_changed |= shared.items[i].may_move;
    if (!status) status = stw_peers_any(peers, &may_have_changed);
    if (!status && may_have_changed) status = check_layout(peers, &shared);
    if (!status) status = check_replicas(peers, &shared);
    stw_entries_free(&shared);
    return status;
}
