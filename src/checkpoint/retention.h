/* Decides what stays when a checkpoint is added. It changes no file, and remembers nothing but
 * what the state file and the newest checkpoint's note say, so a restart makes no difference. */
#ifndef STW_CHECKPOINT_RETENTION_H
#define STW_CHECKPOINT_RETENTION_H

#include "checkpoint/checkpoint.h"
#include "checkpoint/save.h"

typedef struct stw_retention_plan {
    /* The newest listed checkpoint that opens, before this save; or no bundle. */
    stw_checkpoint newest;
    stw_names listed;    /* the next state file */
    stw_names evicted;   /* to delete after the commit */
    stw_buffer note;     /* for the new checkpoint */
    stw_names abandoned; /* the checkpoints that a rewind moves into `folder` */
    char folder[32];
} stw_retention_plan;

/* Free `out` whether this fails or not. */
STW_MUST_USE stw_status *stw_retention_plan_make(const char *directory, const stw_save *save,
                                                 stw_retention_plan *out);

void stw_retention_plan_free(stw_retention_plan *plan);

#endif
