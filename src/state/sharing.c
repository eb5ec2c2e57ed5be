#include "state/sharing.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

static bool is_shared(const stw_state_entry *entry) {
    return entry->sharing == STW_REPLICA || entry->sharing == STW_SHARD;
}

stw_status *stw_entries_list_shared(const stw_entries *all, stw_entries *out) {
    for (size_t i = 0; i < all->count; i++)
        if (is_shared(&all->items[i])) STW_TRY(stw_entries_add(out, all->items[i]));
    stw_entries_sort(out);
    return NULL;
}

/* The replicas lie end to end, and each rank takes a range of their bytes. */
typedef struct {
    uint64_t from, to;
    uint64_t at; /* where the next replica starts */
} byte_range;

/* Whether a replica may be split among the ranks. TensorFlow cannot reassemble slices of some
 * types. */
static bool may_split(const stw_state_entry *replica) {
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
    if (entry.data) entry.data = (char *)entry.data + first * row_size;
    entry.on_device.offset = first * row_size;
    entry.size = (end - first) * row_size;
    return stw_entries_add(out, entry);
}

static stw_status *add_replica_part(stw_entries *out, const stw_state_entry *replica,
                                    byte_range *range) {
    uint64_t start = range->at, size = replica->size;
    range->at += size;
    if (!may_split(replica)) {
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
        if (shared->items[i].sharing == STW_REPLICA && !shared->items[i].is_frozen)
            total += shared->items[i].size;
    /* A few small replicas stay together, so that a rank need not download every shard for them. */
    const uint64_t smallest_share = 64 << 10;
    uint64_t each = MAX(total / (uint64_t)member.size + 1, smallest_share),
             from = each * (uint64_t)member.rank;
    byte_range range = {from, .to = from + each};
    for (size_t i = 0; i < shared->count; i++) {
        const stw_state_entry *entry = &shared->items[i];
        if (entry->sharing == STW_SHARD) STW_TRY(add_shard(out, *entry, member));
        if (entry->sharing == STW_REPLICA && !entry->is_frozen)
            STW_TRY(add_replica_part(out, entry, &range));
    }
    return NULL;
}

static stw_status *add_collection(const stw_state_collection *collection, stw_entries *out) {
    static const int64_t no_elements[] = {0};
    size_t before = out->count;
    STW_TRY(stw_collection_list(collection, STW_TO_READ, out));
    if (out->count > before) return NULL;
    void *name;
    STW_TRY(stw_entries_allocate(out, sizeof STW_EMPTY_PREFIX + strlen(collection->name), &name));
    stpcpy(stpcpy(name, STW_EMPTY_PREFIX), collection->name);
    return stw_entries_add(out, (stw_state_entry){.info = {name, STW_UINT8, 1, no_elements}});
}

stw_status *stw_state_list_all(const stw_state *state, stw_entries *out) {
    for (size_t i = 0; i < state->tensor_count; i++) {
        stw_state_entry entry = *stw_state_tensor(state, i);
        /* A group commits on a thread of its own, which cannot read a device. */
        entry.is_frozen =
            state->tracked.items[i]->frozen != STW_NOT_FROZEN && !entry.on_device.copier;
        STW_TRY(stw_entries_add(out, entry));
    }
    for (size_t i = 0; i < state->collections.count; i++)
        STW_TRY(add_collection(&state->collections.items[i], out));
    return NULL;
}

static stw_status *keep_own(stw_entries *all, int rank) {
    size_t kept = 0;
    for (size_t i = 0; i < all->count; i++) {
        stw_state_entry entry = all->items[i];
        if (is_shared(&entry)) continue;
        if (entry.sharing == STW_OWN || rank > 0) {
            size_t size = strlen(entry.info.name) + sizeof STW_RANK_PREFIX "99999/";
            void *name;
            STW_TRY(stw_entries_allocate(all, size, &name));
            (void)snprintf(name, size, STW_RANK_PREFIX "%d/%s", rank, entry.info.name);
            entry.info.name = name;
        }
        all->items[kept++] = entry;
    }
    all->count = kept;
    return NULL;
}

stw_status *stw_entries_keep_part(stw_entries *all, stw_membership member) {
    stw_entries shared = {0};
    stw_status *status = stw_entries_list_shared(all, &shared);
    if (!status) status = keep_own(all, member.rank);
    if (!status) status = add_shared(&shared, member, all);
    stw_entries_free(&shared);
    return status;
}
