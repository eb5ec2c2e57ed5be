#include "checkpoint/retention.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/proto.h"
#include "checkpoint/ages.h"
#include "checkpoint/best.h"
#include "checkpoint/files.h"

typedef struct {
    const char *directory;
    const stw_save *save;
    const stw_retention *policy;
    stw_retention_plan *plan;
    Stw__Note note; /* of the new checkpoint; it borrows from the other fields */
    stw_best_list best;
    STW_ARRAY(double) secs; /* how long the run had trained at each listed checkpoint */
} planner;

/* ---- What is there ---- */

enum { LONG_LIST = 50 };

static stw_status *list_if_present(planner *self, const char *name) {
    bool exists = false;
    STW_TRY(stw_checkpoint_exists(self->directory, name, &exists));
    return exists ? stw_names_add(&self->plan->listed, name) : NULL;
}

static stw_status *read_listed(planner *self) {
    const char *state_file = self->save->state_file ? self->save->state_file : STW_STATE_FILE;
    stw_names state = {0};
    stw_status *status = stw_status_ignore(stw_state_file_read(self->directory, state_file, &state),
                                           STW_BAD_STATE_CODES);
    const stw_names *adopted = self->policy->adopted;
    for (size_t i = 0; !status && adopted && i < adopted->count; i++)
        if (!stw_names_contain(&state, adopted->items[i]))
            status = list_if_present(self, adopted->items[i]);
    /* A checkpoint that was deleted by hand matters only once the list reaches `keep`. Until then,
     * a long list is trusted, to spare each save a stat() of every index. */
    bool is_trusted = state.count > LONG_LIST && state.count < (size_t)self->policy->keep;
    for (size_t i = 0; !status && i < state.count; i++)
        status = is_trusted ? stw_names_add(&self->plan->listed, state.items[i])
                            : list_if_present(self, state.items[i]);
    stw_names_free(&state);
    return status;
}

static stw_status *open_newest(planner *self) {
    stw_retention_plan *plan = self->plan;
    for (size_t i = plan->listed.count; i-- > 0;) {
        stw_status *status =
            stw_checkpoint_open_in(self->directory, plan->listed.items[i], &plan->newest);
        if (!status) break;
        stw_checkpoint_close(&plan->newest);
        STW_TRY(stw_status_ignore(status, STW_DAMAGE_CODES));
    }
    return NULL;
}

/* ---- By metric ---- */

/* A save that names no metric inherits the list of the best checkpoints, and a save that names a
 * different metric starts a new list. A plan that only prunes may never be committed, so it leaves
 * replacing a lost best checkpoint to the next save. */
static stw_status *inherit_best(planner *self) {
    const Stw__Note *old = self->plan->newest.note;
    const char *metric = self->policy->best_metric;
    self->note.metric = metric ? (char *)metric : old ? old->metric : NULL;
    STW_TRY(STW_RESERVE(&self->best.entries, (old ? old->n_best : 0) + 1));
    if (!old || !old->metric || strcmp(old->metric, self->note.metric) != 0) return NULL;
    if (!self->save->only_prunes)
        return stw_best_list_inherit(&self->best, self->directory, old, &self->plan->listed);
    for (size_t i = 0; i < old->n_best; i++) self->best.entries.items[i] = *old->best[i];
    self->best.entries.count = old->n_best;
    return NULL;
}

static void remove_best(planner *self, const char *name) {
    size_t kept = 0;
    for (size_t i = 0; i < self->best.entries.count; i++)
        if (strcmp(self->best.entries.items[i].checkpoint, name) != 0)
            self->best.entries.items[kept++] = self->best.entries.items[i];
    self->best.entries.count = kept;
}

/* Inserts the new checkpoint after any of equal value, so that a tie keeps the earlier
 * checkpoint. */
static void insert_best(planner *self, double value) {
    double sign = self->policy->higher_is_better ? -1 : 1;
    size_t place = self->best.entries.count++;
    for (; place > 0 && sign * value < sign * self->best.entries.items[place - 1].value; place--)
        self->best.entries.items[place] = self->best.entries.items[place - 1];
    Stw__Note__Best entry = STW__NOTE__BEST__INIT;
    entry.checkpoint = (char *)self->save->name;
    entry.value = value;
    self->best.entries.items[place] = entry;
}

/* Sets the note's metric value, and returns whether that is new. A checkpoint keeps its first
 * value, so that starting a finished run again changes no rank. */
static bool takes_value(planner *self) {
    const Stw__Note *old = self->save->capture ? NULL : self->plan->newest.note;
    const char *metric = self->policy->best_metric;
    bool has_value =
        old && old->has_value && old->metric && (!metric || strcmp(old->metric, metric) == 0);
    self->note.value = has_value ? old->value : self->save->metric_value;
    self->note.has_value = has_value || (metric && !isnan(self->note.value));
    return self->note.has_value && !has_value;
}

static stw_status *rank(planner *self) {
    bool is_scored = takes_value(self);
    STW_TRY(inherit_best(self));
    if (!is_scored) return NULL;
    remove_best(self, self->save->name);
    insert_best(self, self->save->metric_value);
    for (size_t i = 0; i < self->best.entries.count; i++) {
        Stw__Note__Best *best = &self->best.entries.items[i];
        if (!best->has_displaced_at) best->displaced_at = self->save->step;
        best->has_displaced_at = i >= (size_t)self->policy->keep_best;
    }
    return NULL;
}

/* Whether `displaced` was among the best at the step of some listed checkpoint, so that a rollback
 * to there would need it. */
static bool is_best_of_a_listed(const planner *self, const Stw__Note__Best *displaced) {
    int64_t since = stw_checkpoint_name_step(displaced->checkpoint);
    for (size_t i = 0; i < self->plan->listed.count; i++) {
        int64_t step = stw_checkpoint_name_step(self->plan->listed.items[i]);
        if (step >= since && step < displaced->displaced_at) return true;
    }
    return false;
}

static stw_status *evict_displaced(planner *self) {
    size_t kept = 0;
    for (size_t i = 0; i < self->best.entries.count; i++) {
        const Stw__Note__Best *best = &self->best.entries.items[i];
        if (!best->has_displaced_at ||
            (self->policy->may_go_back && is_best_of_a_listed(self, best)))
            self->best.entries.items[kept++] = *best;
        else if (self->policy->keep > 0 && !best->is_permanent &&
                 !stw_names_contain(&self->plan->listed, best->checkpoint))
            STW_TRY(stw_names_add(&self->plan->evicted, best->checkpoint));
    }
    self->best.entries.count = kept;
    return NULL;
}

/* ---- By time ---- */

static void inherit_deadline(planner *self) {
    double interval = self->policy->keep_every_secs;
    if (interval <= 0) return;
    const Stw__Note *old = self->plan->newest.note;
    self->note.has_keeper_deadline = true;
    self->note.keeper_deadline = self->policy->started + interval;
    /* The cap is for an interval that has been shortened since. */
    if (old && old->has_keeper_deadline)
        self->note.keeper_deadline = fmin(old->keeper_deadline, stw_wall_time() + interval);
}

/* Returns whether a checkpoint saved at `saved_at` becomes permanent. If so, the deadline moves
 * past that time, so that a long pause does not make several permanent in a row. */
static bool claims_deadline(planner *self, double saved_at) {
    double late = saved_at - self->note.keeper_deadline;
    if (!self->note.has_keeper_deadline || late <= 0) return false;
    double interval = self->policy->keep_every_secs;
    self->note.keeper_deadline += ceil(late / interval) * interval;
    return true;
}

static stw_status *decide_if_permanent(planner *self, const char *name, bool *out) {
    stw_checkpoint checkpoint;
    stw_status *status = stw_checkpoint_open_in(self->directory, name, &checkpoint);
    if (!status) {
        bool was_saved_unlisted = checkpoint.note->has_version && checkpoint.note->n_listed == 0;
        *out = was_saved_unlisted || claims_deadline(self, checkpoint.wall_time);
    }
    stw_checkpoint_close(&checkpoint);
    return stw_status_ignore(status, STW_DAMAGE_CODES | STW_CODE_BIT(STW_UNIMPLEMENTED));
}

/* ---- By count ---- */

/* Another saver's checkpoints may share the state file. They are not ours to count or delete. */
static bool is_ours(const planner *self, const char *name) {
    return stw_checkpoint_names_match(name, self->save->name) ||
           (self->policy->adopted && stw_names_contain(self->policy->adopted, name));
}

/* Steps are divided into windows of `reach` steps, and the first checkpoint of each window stays
 * until the first of a later window is old enough. Keeping only one that is old enough would not
 * do: each newer one would be deleted before it could take that one's place. */
static bool is_kept_for_rollback(const planner *self, size_t index) {
    const stw_names *listed = &self->plan->listed;
    int64_t reach = self->policy->reach, earliest = self->policy->earliest;
    if (reach == 0) return false;
    int64_t newest = stw_checkpoint_name_step(listed->items[listed->count - 1]);
    for (size_t i = listed->count - 1;; i--) {
        int64_t step = stw_checkpoint_name_step(listed->items[i]);
        int64_t before = i > 0 ? stw_checkpoint_name_step(listed->items[i - 1]) : -1;
        bool is_first = before < earliest || before / reach != step / reach;
        if (i == index) return is_first;
        if (before < earliest || (is_first && step <= newest - reach)) return false;
    }
}

static bool counts_towards_keep(const planner *self, size_t index) {
    return is_ours(self, self->plan->listed.items[index]) && !is_kept_for_rollback(self, index);
}

static stw_status *unlist(planner *self, const char *name) {
    bool is_permanent = self->policy->keep == 0;
    if (!is_permanent) STW_TRY(decide_if_permanent(self, name, &is_permanent));
    Stw__Note__Best *best = stw_best_list_find(&self->best, name);
    if (best) best->has_is_permanent = best->is_permanent = is_permanent;
    if (!best && !is_permanent) STW_TRY(stw_names_add(&self->plan->evicted, name));
    stw_names_remove(&self->plan->listed, name);
    return NULL;
}

/* How long the run had trained when it saved `name`. Ages are measured in this time, so that a
 * night in a queue does not age all checkpoints at once. The search starts at `place`, where the
 * name is unless the list has changed. */
static double training_secs(const planner *self, const char *name, size_t place) {
    const stw_checkpoint *newest = &self->plan->newest;
    const Stw__Note *old = newest->note;
    size_t count = old && old->n_listed_secs == old->n_listed ? old->n_listed : 0;
    if (self->save->capture && strcmp(name, self->save->name) == 0) {
        if (!old) return 0;
        double since = fmax(newest->wall_time, self->policy->started);
        return (count ? old->listed_secs[count - 1] : 0) + fmax(self->note.wall_time - since, 0);
    }
    for (size_t i = place; i < place + count; i++)
        if (strcmp(old->listed[i % count], name) == 0) return old->listed_secs[i % count];
    return 0;
}

static stw_status *list_secs(planner *self, bool only_counted) {
    const stw_names *listed = &self->plan->listed;
    self->secs.count = 0;
    STW_TRY(STW_RESERVE(&self->secs, listed->count));
    for (size_t i = 0; i < listed->count; i++)
        if (!only_counted || counts_towards_keep(self, i))
            self->secs.items[self->secs.count++] = training_secs(self, listed->items[i], i);
    return NULL;
}

static stw_status *unlist_skipped(planner *self) {
    const stw_names *skipped = self->policy->skipped;
    for (size_t i = 0; skipped && i < skipped->count; i++) {
        const char *name = skipped->items[i];
        if (is_ours(self, name) && strcmp(name, self->save->name) != 0 &&
            stw_names_contain(&self->plan->listed, name))
            STW_TRY(unlist(self, name));
    }
    return NULL;
}

static stw_status *trim(planner *self) {
    const stw_names *listed = &self->plan->listed;
    size_t limit = self->policy->keep > 0 ? (size_t)self->policy->keep : 1;
    while (listed->count > limit) {
        STW_TRY(list_secs(self, true));
        if (self->secs.count <= limit) break;
        size_t skip =
            self->policy->is_by_age ? stw_choose_by_age(self->secs.items, self->secs.count) : 0;
        size_t i = 0;
        while (!counts_towards_keep(self, i) || skip-- > 0) i++;
        STW_TRY(unlist(self, listed->items[i]));
    }
    return list_secs(self, false);
}

/* ---- The plan ---- */

/* Packs the note's fields that describe the state, which come first. An amended checkpoint keeps
 * those that it has. */
static stw_status *pack_state(planner *self) {
    const stw_capture *capture = self->save->capture;
    if (capture)
        return stw_buffer_append(&self->plan->note, capture->note.items, capture->note.count);
    const Stw__Note *old = self->plan->newest.note;
    if (!old) return NULL;
    Stw__Note kept = STW__NOTE__INIT;
    kept.n_state = old->n_state;
    kept.state = old->state;
    kept.n_hparam = old->n_hparam;
    kept.hparam = old->hparam;
    kept.n_collection = old->n_collection;
    kept.collection = old->collection;
    kept.has_ranks = old->has_ranks;
    kept.ranks = old->ranks;
    kept.has_engine = old->has_engine;
    kept.engine = old->engine;
    return stw_proto_pack(&kept.base, &self->plan->note);
}

static stw_status *pack_note(planner *self) {
    Stw__Note note = self->note;
    note.has_version = note.has_wall_time = true;
    note.version = STW_NOTE_VERSION;
    const stw_checkpoint *newest = &self->plan->newest;
    note.step = self->save->only_prunes ? newest->step : self->save->step;
    note.has_step = note.step >= 0;

    const stw_ending *ending = self->save->only_prunes ? &newest->ending : &self->save->ending;
    Stw__Note__End end = STW__NOTE__END__INIT;
    end.reason = ending->reason;
    end.last_step = ending->last_step;
    end.goal = ending->goal;
    note.end = end.reason == STW_RUN_NOT_ENDED ? NULL : &end;

    STW_TRY(pack_state(self));
    return stw_best_list_pack(&self->best, note, &self->plan->note);
}

static stw_status *make_plan(planner *self) {
    stw_names *listed = &self->plan->listed;
    STW_TRY(read_listed(self));
    STW_TRY(open_newest(self));
    self->note.wall_time = self->save->capture ? stw_wall_time() : self->plan->newest.wall_time;
    if (self->save->state_file) {
        stw_names_remove(listed, self->save->name);
        STW_TRY(stw_names_add(listed, self->save->name));
        inherit_deadline(self);
        STW_TRY(rank(self));
        STW_TRY(unlist_skipped(self));
        STW_TRY(trim(self));
        STW_TRY(evict_displaced(self));
        self->note.listed = listed->items;
        self->note.listed_secs = self->secs.items;
        self->note.n_listed = self->note.n_listed_secs = listed->count;
    }
    return pack_note(self);
}

stw_status *stw_retention_plan_make(const char *directory, const stw_save *save,
                                    stw_retention_plan *out) {
    *out = (stw_retention_plan){0};
    planner self = {directory, save, &save->retention, out, .note = STW__NOTE__INIT};
    stw_status *status = make_plan(&self);
    stw_best_list_free(&self.best);
    free(self.secs.items);
    return status;
}

void stw_retention_plan_free(stw_retention_plan *plan) {
    stw_checkpoint_close(&plan->newest);
    stw_names_free(&plan->listed);
    stw_names_free(&plan->evicted);
    stw_names_free(&plan->abandoned);
    stw_buffer_free(&plan->note);
}
