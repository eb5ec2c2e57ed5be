#include "state/view.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/path.h"
#include "format/bundle.h"
#include "state/restore.h"

typedef struct {
    const stw_state *state;
    stw_membership member;
    int stored_size;
    stw_map portable;      /* the names of the portable entries */
    stw_map own_copies;    /* those that this rank stored under its own prefix */
    const void *warned_of; /* the collection that was last warned about */
    stw_line unmovable;    /* per-rank state that prevents the resize */
} view;

static bool is_resized(const view *self) {
    return self->stored_size != self->member.size;
}

/* ---- What the program tracks ---- */

static const stw_tracked *find_tensor(const view *self, const char *name) {
    return stw_state_find(self->state, STW_IN_BUNDLE, name);
}

static bool is_tracked(const view *self, const char *name) {
    return find_tensor(self, name) || stw_state_find_collection(self->state, name);
}

static bool is_tracked_as_own(const view *self, const char *name) {
    const stw_tracked *tracked = find_tensor(self, name);
    if (tracked) return tracked->entry.sharing == STW_OWN;
    const stw_state_collection *collection = stw_state_find_collection(self->state, name);
    return collection && !collection->is_shared;
}

/* Whether all ranks must load the same stored copy. If the group's size is unchanged, each rank can
 * load its own copy of a collection's entry, and the next save compares the replicas. */
static bool needs_one_copy(const view *self, const char *name) {
    const stw_tracked *tracked = find_tensor(self, name);
    if (tracked) return tracked->entry.sharing == STW_REPLICA;
    const stw_state_collection *collection = stw_state_find_collection(self->state, name);
    return collection && collection->is_shared && is_resized(self);
}

/* ---- What the bundle has ---- */

/* If the entry `stored` belongs to one rank, sets `out_rank` and returns the name without the
 * rank's prefix. Otherwise returns NULL. */
static const char *find_owner(const view *self, const char *stored, long *out_rank) {
    *out_rank = 0;
    if (self->stored_size == 1) return is_tracked_as_own(self, stored) ? stored : NULL;
    if (strncmp(stored, STW_RANK_PREFIX, strlen(STW_RANK_PREFIX)) != 0) return NULL;
    char *slash;
    *out_rank = strtol(stored + strlen(STW_RANK_PREFIX), &slash, 10);
    return *slash == '/' ? slash + 1 : NULL;
}

/* What was stored as each rank's own may become a replica, if the ranks' copies are equal. */
static stw_status *check_copies(const view *self, const stw_bundle *bundle, const char *name) {
    for (uint32_t rank = 0, first = 0, checksum = 0; rank < (uint32_t)self->stored_size; rank++) {
        stw_path stored;
        STW_TRY(stw_path_format(&stored, STW_RANK_PREFIX "%u/%s", rank, name));
        bool is_there = stw_bundle_find(bundle, stored.text);
        if (is_there) STW_TRY(stw_bundle_entry_checksum(bundle, stored.text, &checksum));
        if (rank == 0) first = checksum;
        if (!is_there || checksum != first)
            return stw_status_format(STW_FAILED_PRECONDITION,
                                     "'%s' cannot be a replica, since ranks 0 and %u stored "
                                     "different values as their own: launch as many ranks as "
                                     "before, and track it as then",
                                     name, rank ? rank : 1);
    }
    return NULL;
}

/* Finds the portable entries, and checks the per-rank entries that are now replicas. */
static stw_status *scan_rank_entries(view *self, const stw_bundle *bundle) {
    const stw_tensor_info *stored;
    for (size_t i = 0; self->stored_size > 1 && (stored = stw_bundle_entry(bundle, i)); i++) {
        long owner;
        const char *name = find_owner(self, stored->name, &owner);
        if (!name) continue;
        if (stw_bundle_find(bundle, name)) {
            STW_TRY(stw_map_put_text(&self->portable, name, self));
            if (owner == self->member.rank)
                STW_TRY(stw_map_put_text(&self->own_copies, name, self));
        } else if (owner <= 1 && needs_one_copy(self, name)) {
            STW_TRY(check_copies(self, bundle, name));
        }
    }
    return NULL;
}

/* ---- Each entry's name in the view ---- */

static bool marks_empty_collection(const char *name) {
    return strncmp(name, STW_EMPTY_PREFIX, strlen(STW_EMPTY_PREFIX)) == 0;
}

static const char *view_of_own(const view *self, const char *name) {
    if (!marks_empty_collection(name)) return name;
    stw_state_collection *collection =
        stw_state_find_collection(self->state, name + strlen(STW_EMPTY_PREFIX));
    if (collection) collection->is_stored_empty = true;
    return NULL;
}

/* Skips one rank's entry in a resized group. Warns if that is allowed, and otherwise records the
 * name for the error. */
static void skip_rank_entry(view *self, const char *name, long owner) {
    const stw_tracked *tracked = find_tensor(self, name);
    const stw_state_collection *collection =
        tracked ? NULL : stw_state_find_collection(self->state, name);
    bool is_allowed = tracked      ? tracked->is_optional
                      : collection ? collection->fill.init != NULL
                                   : stw_state_may_drop(self->state, name);
    if (!is_allowed && !*self->unmovable.text) stw_line_append(&self->unmovable, "'%s'", name);
    if (!is_allowed || owner != 0 || stw_is_own_state(name) ||
        (collection && collection == self->warned_of))
        return;
    self->warned_of = collection;
    stw_log(STW_LOG_WARNING, "'%s' is each rank's own, so its stored values are left behind",
            collection ? collection->name : name);
}

/* Rank 0 keeps the untracked entries in view, so that the restore can report them. */
static const char *view_of_plain(const view *self, const char *name) {
    if (!is_resized(self) && stw_map_get_text(&self->own_copies, name)) return NULL;
    return self->member.rank == 0 || is_tracked(self, name) ? name : NULL;
}

/* Returns this rank's name for a stored entry, or NULL to hide it. Rank 0 also handles the state of
 * ranks that no longer exist. */
static const char *name_in_view(void *user, const char *stored) {
    view *self = user;
    int rank = self->member.rank;
    long owner;
    const char *name = find_owner(self, stored, &owner);
    if (!name) return view_of_plain(self, stored);
    bool is_portable = stw_map_get_text(&self->portable, name);
    if (is_portable) return owner == rank && !is_resized(self) ? name : NULL;
    if (needs_one_copy(self, name)) return owner == 0 ? name : NULL;
    if (!is_resized(self)) return owner == rank ? view_of_own(self, name) : NULL;
    bool is_ours = owner == rank || (owner >= self->member.size && rank == 0);
    if (is_ours && !marks_empty_collection(name)) skip_rank_entry(self, name, owner);
    return NULL;
}

stw_status *stw_state_select_view(const stw_state *state, stw_membership member, int stored_size,
                                  stw_bundle *bundle) {
    for (size_t i = 0; i < state->collections.count; i++)
        state->collections.items[i].is_stored_empty = false;
    if (member.size == 1 && stored_size == 1) return NULL;
    view self = {state, member, .stored_size = stored_size};
    stw_status *status = scan_rank_entries(&self, bundle);
    if (!status) stw_bundle_rename(bundle, name_in_view, &self);
    stw_map_free(&self.own_copies);
    stw_map_free(&self.portable);
    if (status || !*self.unmovable.text) return status;
    return stw_status_format(
        STW_FAILED_PRECONDITION,
        "%s is each rank's own, so it cannot go from %d rank%s to %d. If it is equal on all ranks, "
        "as weights are, track it with stw_loop_track_replica(). Otherwise launch as many ranks as "
        "before, or let it start anew with stw_loop_optional()",
        self.unmovable.text, stored_size, stored_size == 1 ? "" : "s", member.size);
}
