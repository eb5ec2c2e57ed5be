/* How the front doors read the status that training ended with. */
#ifndef STW_TRAIN_ENDING_H
#define STW_TRAIN_ENDING_H

#include <steward/engine.h>

typedef struct stw_ending {
    stw_status *error;     /* a real failure */
    stw_status *preempted; /* the result, unless something fails after all */
    bool was_refused;      /* the program tried one more run after the preemption */
} stw_ending;

/* Takes `outcome`. A run that has `finished` anyway does not count as preempted. */
stw_ending stw_ending_of(stw_status *outcome, uint32_t clean_stop_codes, bool finished);

/* A failure between steps spares the model, but may have caught the program's tracked bytes half
 * way to the next step, unless it only changes them in step functions. */
bool stw_ending_may_save(const stw_ending *ending, const stw_engine *engine, bool uses_step_fn);

#endif
