/* Fills in a scaffold's missing ops and saver from the engine. */
#ifndef STW_SESSION_SCAFFOLD_H
#define STW_SESSION_SCAFFOLD_H

#include <steward/scaffold.h>

/* stw_scaffold_finalize() by a supervisor's rules: a collection's first entry wins, and
 * `ready_for_local_init_op` gets no default. */
STW_MUST_USE stw_status *stw_scaffold_finalize_leniently(stw_scaffold *scaffold,
                                                         stw_engine *engine);

#endif
