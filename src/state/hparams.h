/* A run's hyperparameters, which each checkpoint's note has, so that a resume can compare them. */
#ifndef STW_STATE_HPARAMS_H
#define STW_STATE_HPARAMS_H

#include <steward/event_writer.h>

#include "base/memory.h"
#include "note.pb-c.h"

typedef struct stw_known_hparam {
    stw_hparam value; /* which owns its strings */
    bool is_given;    /* in this launch, and not only stored */
} stw_known_hparam;

/* It starts as {0}. */
typedef struct stw_hparams {
    STW_ARRAY(stw_known_hparam) known;
    stw_names fixed;
    bool has_changed; /* since the checkpoint that the launch resumed */
} stw_hparams;

void stw_hparams_free(stw_hparams *self);

/* Copies the values. One that was only stored so far is compared. */
STW_MUST_USE stw_status *stw_hparams_give(stw_hparams *self, const stw_hparam *given, size_t count);

/* Fails if one that is fixed has not been given. */
STW_MUST_USE stw_status *stw_hparams_check_given(const stw_hparams *self);

/* Fails if `note` has another value of one that is fixed. */
STW_MUST_USE stw_status *stw_hparams_check_fixed(const stw_hparams *self, const Stw__Note *note);

/* Warns of each that differs from `note`. If none is given yet, keeps the stored ones. */
STW_MUST_USE stw_status *stw_hparams_resume(stw_hparams *self, const Stw__Note *note);

/* Of the names and values of those that are fixed. */
uint32_t stw_hparams_checksum_fixed(const stw_hparams *self);

/* Appends them as fields of a note. */
STW_MUST_USE stw_status *stw_hparams_pack(const stw_hparams *self, stw_buffer *out);

#endif
