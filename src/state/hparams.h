/* A run's hyperparameters. Each checkpoint's note stores them, so that a resume can compare
 * them. */
#ifndef STW_STATE_HPARAMS_H
#define STW_STATE_HPARAMS_H

#include <steward/event_writer.h>

#include "base/memory.h"
#include "note.pb-c.h"

typedef struct stw_known_hparam {
    stw_hparam value; /* which owns its strings */
    bool is_given;    /* set by the program, not just read from a checkpoint */
} stw_known_hparam;

/* It starts as {0}. */
typedef struct stw_hparams {
    STW_ARRAY(stw_known_hparam) known;
    stw_names fixed;
    bool has_changed; /* since the checkpoint that the launch resumed */
} stw_hparams;

void stw_hparams_free(stw_hparams *self);

/* Copies the values. Warns if one differs from a value that came from the checkpoint. */
STW_MUST_USE stw_status *stw_hparams_set(stw_hparams *self, const stw_hparam *given, size_t count);

/* Fails if a fixed hyperparameter has not been given. */
STW_MUST_USE stw_status *stw_hparams_check_given(const stw_hparams *self);

/* Fails if `note` has a different value for a fixed hyperparameter. */
STW_MUST_USE stw_status *stw_hparams_check_fixed(const stw_hparams *self, const Stw__Note *note);

/* Warns of each hyperparameter that differs from `note`. If the program has given none yet, adopts
 * the stored ones. */
STW_MUST_USE stw_status *stw_hparams_resume(stw_hparams *self, const Stw__Note *note);

/* Returns a checksum of the fixed hyperparameters' names and values. */
uint32_t stw_hparams_checksum_fixed(const stw_hparams *self);

/* Appends the hyperparameters as encoded fields of a note. */
STW_MUST_USE stw_status *stw_hparams_pack(const stw_hparams *self, stw_buffer *out);

#endif
