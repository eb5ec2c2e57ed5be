#include "checkpoint/best.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <steward/log.h>

#include "base/proto.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/files.h"

Stw__Note__Best *stw_best_list_find(const stw_best_list *self, const char *name) {
    for (size_t i = 0; i < self->entries.count; i++)
        if (strcmp(self->entries.items[i].checkpoint, name) == 0) return &self->entries.items[i];
    return NULL;
}

/* ---- Replacing a best checkpoint that is gone ---- */

/* Gives NaN for a checkpoint that is damaged, or has no value of the metric. */
static stw_status *read_value(const char *directory, const char *name, const char *metric,
                              double *out) {
    stw_checkpoint checkpoint;
    stw_status *status = stw_checkpoint_open_in(directory, name, &checkpoint);
    const Stw__Note *note = status ? NULL : checkpoint.note;
    bool has_value = note && note->has_value && note->metric && strcmp(note->metric, metric) == 0;
    *out = has_value ? note->value : NAN;
    stw_checkpoint_close(&checkpoint);
    return stw_status_ignore(status, STW_DAMAGE_CODES);
}

/* A note does not say whether higher is better. But no remaining checkpoint is better than the lost
 * one, so the one with the nearest value is the best of them. */
static bool is_nearer(const Stw__Note__Best *a, const Stw__Note__Best *b, double lost) {
    if (a->value != b->value) return fabs(a->value - lost) < fabs(b->value - lost);
    return stw_checkpoint_name_step(a->checkpoint) < stw_checkpoint_name_step(b->checkpoint);
}

static stw_status *find_next_best(const stw_best_list *self, const char *directory,
                                  const Stw__Note *note, const Stw__Note__Best *lost,
                                  Stw__Note__Best *out) {
    for (size_t i = 0; i < self->catalog.names.count; i++) {
        Stw__Note__Best other = STW__NOTE__BEST__INIT;
        other.checkpoint = self->catalog.names.items[i];
        const Stw__Note__Best *known = stw_best_list_find(self, other.checkpoint);
        if ((known && !known->has_displaced_at) ||
            !stw_checkpoint_names_match(other.checkpoint, lost->checkpoint) ||
            stw_checkpoint_name_step(other.checkpoint) > note->step)
            continue;
        STW_TRY(read_value(directory, other.checkpoint, note->metric, &other.value));
        if (!isnan(other.value) && (!out->checkpoint || is_nearer(&other, out, lost->value)))
            *out = other;
    }
    return NULL;
}

/* Inserts `next` after the entries that are still among the best, and before the displaced ones. */
static void promote(stw_best_list *self, Stw__Note__Best next, const stw_names *listed) {
    Stw__Note__Best *place = stw_best_list_find(self, next.checkpoint);
    next.is_permanent = place ? place->is_permanent : !stw_names_contain(listed, next.checkpoint);
    next.has_is_permanent = next.is_permanent;
    if (!place) place = &self->entries.items[self->entries.count++];
    for (; place > self->entries.items && place[-1].has_displaced_at; place--) *place = place[-1];
    *place = next;
}

static stw_status *replace(stw_best_list *self, const char *directory, const Stw__Note *note,
                           const Stw__Note__Best *lost, const stw_names *listed) {
    if (self->catalog.names.count == 0) {
        stw_catalog_free(&self->catalog);
        STW_TRY(stw_catalog_read(directory, false, &self->catalog));
    }
    Stw__Note__Best next = STW__NOTE__BEST__INIT;
    STW_TRY(find_next_best(self, directory, note, lost, &next));
    stw_log(
        STW_LOG_WARNING, "%s, which was among the best with %s %g, is gone, and %s takes its place",
        lost->checkpoint, note->metric, lost->value, next.checkpoint ? next.checkpoint : "none");
    if (next.checkpoint) promote(self, next, listed);
    return NULL;
}

/* ---- The list ---- */

/* A missing frozen shard does not count as a loss, since the next launch rewrites it. */
static stw_status *has_index_and_data(const char *directory, const char *name, bool *out) {
    STW_TRY(stw_checkpoint_exists(directory, name, out));
    if (!*out) return NULL;
    stw_checkpoint checkpoint;
    stw_status *status = stw_checkpoint_open_in(directory, name, &checkpoint);
    stw_checkpoint_close(&checkpoint);
    *out = !status;
    return stw_status_ignore(status, STW_DAMAGE_CODES);
}

stw_status *stw_best_list_inherit(stw_best_list *self, const char *directory, const Stw__Note *note,
                                  const stw_names *listed) {
    if (!note->metric) return NULL;
    STW_TRY(STW_RESERVE(&self->entries, note->n_best));
    for (size_t i = 0; i < note->n_best; i++) {
        bool exists = false;
        STW_TRY(has_index_and_data(directory, note->best[i]->checkpoint, &exists));
        if (exists) self->entries.items[self->entries.count++] = *note->best[i];
    }
    for (size_t i = 0; i < note->n_best; i++) {
        const Stw__Note__Best *best = note->best[i];
        if (!best->has_displaced_at && !stw_best_list_find(self, best->checkpoint))
            STW_TRY(replace(self, directory, note, best, listed));
    }
    return NULL;
}

stw_status *stw_best_list_pack(const stw_best_list *self, Stw__Note note, stw_buffer *out) {
    STW_ARRAY(Stw__Note__Best *) best = {0};
    STW_TRY(STW_RESERVE(&best, self->entries.count));
    for (size_t i = 0; i < self->entries.count; i++) best.items[i] = &self->entries.items[i];
    note.best = best.items;
    note.n_best = self->entries.count;
    stw_status *status = stw_proto_pack(&note.base, out);
    free(best.items);
    return status;
}

void stw_best_list_free(stw_best_list *self) {
    free(self->entries.items);
    stw_catalog_free(&self->catalog);
}
