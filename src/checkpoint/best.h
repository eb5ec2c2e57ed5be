/* The best checkpoints of a run, among those that still exist. */
#ifndef STW_CHECKPOINT_BEST_H
#define STW_CHECKPOINT_BEST_H

#include "checkpoint/catalog.h"
#include "note.pb-c.h"

/* It starts as {0}. The entries borrow their names from a note and from the catalog. */
typedef struct stw_best_list {
    STW_ARRAY(Stw__Note__Best) entries; /* the best first */
    stw_catalog catalog;
} stw_best_list;

/* Copies the list from `note`. If one of its checkpoints is gone, this warns, and promotes the best
 * of the remaining checkpoints up to the note's step. `listed` names those in the state file, which
 * retention may still delete. */
STW_MUST_USE stw_status *stw_best_list_inherit(stw_best_list *self, const char *directory,
                                               const Stw__Note *note, const stw_names *listed);

/* Packs `note` with this list, and appends it to `out`. */
STW_MUST_USE stw_status *stw_best_list_pack(const stw_best_list *self, Stw__Note note,
                                            stw_buffer *out);

/* Returns the entry with this name, or NULL. */
Stw__Note__Best *stw_best_list_find(const stw_best_list *self, const char *name);

void stw_best_list_free(stw_best_list *self);

#endif
