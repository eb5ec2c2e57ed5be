/* Decides which checkpoints a rewind keeps listed, and which it moves aside. It changes no file. */
#ifndef STW_CHECKPOINT_REWIND_PLAN_H
#define STW_CHECKPOINT_REWIND_PLAN_H

#include "checkpoint/retention.h"

/* Plans going back to the checkpoint `name`, which becomes `out->newest`. The plan evicts nothing.
 * Free `out` whether this fails or not. */
STW_MUST_USE stw_status *stw_rewind_plan_make(const char *directory, const char *name,
                                              stw_retention_plan *out);

#endif
