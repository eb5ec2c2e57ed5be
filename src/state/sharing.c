#include "state/sharing.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/log.h"
#include "base/path.h"
#include "format/bundle.h"

#define RANK_PREFIX "steward/rank-"

/* The note is that of rank 0. So a rank records a collection with no entries as an empty tensor. */
#define EMPTY_PREFIX "steward/empty/"

stw_status *stw_state_list_shared(const stw_state *state, stw_entries *out) {
    for (size_t i = 0; i < state->tensor_count; i++)
        if (stw_state_tensor(state, i)->sharing != STW_OWN)
            STW_TRY(stw_entries_add(out, *stw_state_tensor(state, i)));
    stw_entries_sort(out);
    return NULL;
}

/* ---- Writing ---- */

/* The replicas lie end to end, and each rank takes a range of their bytes. */
typedef struct {
    uint64_t from, to;
    uint64_t at; /* where the next replica starts */
} byte_range;

/* TensorFlow cannot reassemble the slices of some other types. */
static bool may_cut(const stw_state_entry *replica) {
    enum { SMALLEST = 1 << 20 };
    stw_dtype type = replica->info.dtype;
    return replica->size >= SMALLEST &&
           (type == STW_FLOAT32 || type == STW_FLOAT64 || type == STW_BFLOAT16 ||
            type == STW_INT8 || type == STW_UINT8 || type == STW_INT32 || type == STW_INT64);
}

static stw_status *add_rows(stw_entries *out, stw_state_entry entry, uint64_t first, uint64_t end) {
    size_t rank = (size_t)entry.info.rank, row_size = entry.size / (size_t)entry.info.dims[0];
    void *memory;
    STW_TRY(stw_entries_allocate(out, 2 * rank * sizeof(int64_t), &memory));
    int64_t *dims = memcpy(memory, entry.info.dims, rank * sizeof *dims);
    int64_t *offsets = memset(dims + rank, 0, rank * sizeof *dims);
    dims[0] = (int64_t)(end - first);
    offsets[0] = (int64_t)first;
    entry.whole_dims = entry.info.dims;
    entry.info.dims = dims;
    entry.offsets = offsets;
    entry.data = (char *)entry.data + first * row_size;
    entry.size = (end - first) * row_size;
    return stw_entries_add(out, entry);
}

static stw_status *add_share(stw_entries *out, const stw_state_entry *replica, byte_range *range) {
    uint64_t start = range->at, size = replica->size;
    range->at += size;
    if (!may_cut(replica)) {
        uint64_t middle = start + size / 2;
        return middle >= range->from && middle < range->to ? stw_entries_add(out, *replica) : NULL;
    }
    uint64_t row_size = size / (uint64_t)replica->info.dims[0];
    uint64_t first = (MIN(MAX(range->from, start), start + size) - start) / row_size;
    uint64_t end = (MIN(MAX(range->to, start), start + size) - start) / row_size;
    return first < end ? add_rows(out, *replica, first, end) : NULL;
}

/* TensorFlow refuses an empty slice. A tensor with no elements at all is written whole, by rank 0.
 */
static stw_status *add_shard(stw_entries *out, stw_state_entry shard, stw_membership member) {
    if (shard.size > 0) return stw_entries_add(out, shard);
    shard.info = stw_state_entry_whole(&shard);
    bool is_empty = false;
    for (int axis = 0; axis < shard.info.rank; axis++) is_empty |= shard.info.dims[axis] == 0;
    return is_empty && member.rank == 0 ? stw_entries_add(out, shard) : NULL;
}

static stw_status *add_shared(const stw_entries *shared, stw_membership member, stw_entries *out) {
    uint64_t total = 0;
    for (size_t i = 0; i < shared->count; i++)
        if (shared->items[i].sharing == STW_REPLICA) total += shared->items[i].size;
    uint64_t each = total / (uint64_t)member.size + 1, from = each * (uint64_t)member.rank;
    byte_range range = {from, .to = from + each};
    for (size_t i = 0; i < shared->count; i++) {
        const stw_state_entry *entry = &shared->items[i];
        STW_TRY(entry->sharing == STW_REPLICA ? add_share(out, entry, &range)
                                              : add_shard(out, *entry, member));
    }
    return NULL;
}

static stw_status *add_collection(const stw_state_collection *collection, stw_entries *out) {
    static const int64_t no_elements[] = {0};
    size_t before = out->count;
    STW_TRY(stw_collection_list(collection, out));
    if (out->count > before) return NULL;
    void *name;
    STW_TRY(stw_entries_allocate(out, sizeof EMPTY_PREFIX + strlen(collection->name), &name));
    stpcpy(stpcpy(name, EMPTY_PREFIX), collection->name);
    return stw_entries_add(out, (stw_state_entry){.info = {name, STW_UINT8, 1, no_elements}});
}

static stw_status *add_own(const stw_state *state, int rank, stw_entries *out) {
    for (size_t i = 0; i < state->tensor_count; i++)
        if (stw_state_tensor(state, i)->sharing == STW_OWN)
            STW_TRY(stw_entries_add(out, *stw_state_tensor(state, i)));
    for (size_t i = 0; i < state->collections.count; i++)
        STW_TRY(add_collection(&state->collections.items[i], out));
    for (size_t i = 0; i < out->count; i++) {
        size_t size = strlen(out->items[i].info.name) + sizeof RANK_PREFIX "99999/";
        void *name;
        STW_TRY(stw_entries_allocate(out, size, &name));
        (void)snprintf(name, size, RANK_PREFIX "%d/%s", rank, out->items[i].info.name);
        out->items[i].info.name = name;
    }
    return NULL;
}

stw_status *stw_state_list_part(const stw_state *state, stw_membership member, stw_entries *out) {
    STW_TRY(add_own(state, member.rank, out));
    stw_entries shared = {0};
    stw_status *status = stw_state_list_shared(state, &shared);
    if (!status) status = add_shared(&shared, member, out);
    stw_entries_free(&shared);
    return status;
}

/* ---- Reading ---- */

typedef struct {
    const stw_state *state;
    stw_membership member;
    int stored_size;
    stw_line stranded; /* the name of state that cannot move */
} view;

/* Gives the name that a single rank has for this entry, or NULL if it is not one rank's own. */
static const char *find_owner(const view *self, const char *stored, long *out_rank) {
    *out_rank = 0;
    if (self->stored_size == 1) {
        const stw_tracked *tracked = stw_state_find(self->state, STW_IN_BUNDLE, stored);
        bool is_own = tracked ? tracked->entry.sharing == STW_OWN
                              : stw_state_find_collection(self->state, stored) != NULL;
        return is_own ? stored : NULL;
    }
    if (strncmp(stored, RANK_PREFIX, strlen(RANK_PREFIX)) != 0) return NULL;
    char *slash;
    *out_rank = strtol(stored + strlen(RANK_PREFIX), &slash, 10);
    return *slash == '/' ? slash + 1 : NULL;
}

static bool may_leave_behind(const stw_state *state, const char *name) {
    const stw_tracked *tracked = stw_state_find(state, STW_IN_BUNDLE, name);
    if (tracked) return tracked->is_optional;
    const stw_state_collection *collection = stw_state_find_collection(state, name);
    return collection ? collection->fill.init != NULL : stw_state_may_drop(state, name);
}

static const char *take_own(const view *self, const char *name) {
    if (strncmp(name, EMPTY_PREFIX, strlen(EMPTY_PREFIX)) != 0) return name;
    stw_state_collection *collection =
        stw_state_find_collection(self->state, name + strlen(EMPTY_PREFIX));
    if (collection) collection->is_stored_empty = true;
    return NULL;
}

static bool is_replica(const stw_state *state, const char *name) {
    const stw_tracked *tracked = stw_state_find(state, STW_IN_BUNDLE, name);
    return tracked && tracked->entry.sharing == STW_REPLICA;
}

/* Rank 0 answers for the state of ranks that are gone, and for what no rank tracks. */
static const char *name_in_view(void *user, const char *stored) {
    view *self = user;
    int rank = self->member.rank;
    long owner;
    const char *name = find_owner(self, stored, &owner);
    if (!name)
        return rank == 0 || stw_state_find(self->state, STW_IN_BUNDLE, stored) ? stored : NULL;
    if (is_replica(self->state, name)) return owner == 0 ? name : NULL;
    if (self->stored_size == self->member.size) return owner == rank ? take_own(self, name) : NULL;
    bool is_ours = owner == rank || (owner >= self->member.size && rank == 0);
    if (!is_ours || strncmp(name, EMPTY_PREFIX, strlen(EMPTY_PREFIX)) == 0) return NULL;
    if (!may_leave_behind(self->state, name)) {
        if (!*self->stranded.text) stw_line_append(&self->stranded, "'%s'", name);
    } else if (owner == 0) {
        stw_log(STW_LOG_WARNING, "'%s' is each rank's own, so its stored values are left behind",
                name);
    }
    return NULL;
}

/* What was stored as each rank's own may become a replica, if the ranks' copies are equal. */
static stw_status *check_copies(const stw_bundle *bundle, const char *name, int stored_size) {
    for (uint32_t rank = 0, first = 0, checksum; rank < (uint32_t)stored_size; rank++) {
        stw_path stored;
        STW_TRY(stw_path_format(&stored, RANK_PREFIX "%u/%s", rank, name));
        if (rank == 0 && !stw_bundle_find(bundle, stored.text)) return NULL;
        STW_TRY(stw_bundle_entry_checksum(bundle, stored.text, &checksum));
        if (rank == 0) first = checksum;
        if (checksum != first)
            return stw_status_format(STW_FAILED_PRECONDITION,
                                     "'%s' cannot be a replica, since ranks 0 and %u stored "
                                     "different values as their own",
                                     name, rank);
    }
    return NULL;
}

stw_status *stw_state_select_view(const stw_state *state, stw_membership member, int stored_size,
                                  stw_bundle *bundle) {
    for (size_t i = 0; i < state->collections.count; i++)
        state->collections.items[i].is_stored_empty = false;
    if (member.size == 1 && stored_size == 1) return NULL;
    for (size_t i = 0; stored_size > 1 && i < state->tensor_count; i++) {
        const stw_state_entry *entry = stw_state_tensor(state, i);
        if (entry->sharing == STW_REPLICA)
            STW_TRY(check_copies(bundle, entry->info.name, stored_size));
    }
    view self = {state, member, stored_size, {""}};
    stw_bundle_rename(bundle, name_in_view, &self);
    if (!*self.stranded.text) return NULL;
    return stw_status_format(
        STW_FAILED_PRECONDITION,
        "%s is each rank's own, so it cannot go from %d rank%s to %d. If it is equal on all ranks, "
        "as weights are, track it with stw_loop_track_replica(). Otherwise launch as many ranks as "
        "before, or give its values up with stw_loop_optional()",
        self.stranded.text, stored_size, stored_size == 1 ? "" : "s", member.size);
}
