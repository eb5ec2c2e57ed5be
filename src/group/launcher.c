#include "group/launcher.h"

#include <stdlib.h>

#include <steward/log.h>

#include "base/memory.h"

void stw_warn_if_one_of_several(void) {
    /* Of Open MPI, MPICH, torchrun and srun. */
    static const char *const names[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "WORLD_SIZE",
                                        "SLURM_STEP_NUM_TASKS"};
    for (size_t i = 0; i < STW_COUNT(names); i++) {
        const char *value = getenv(names[i]);
        long size = value ? strtol(value, NULL, 10) : 0;
        if (size < 2) continue;
        stw_log(STW_LOG_WARNING,
                "%s says that this process is one of %ld, and its loop has no group. If they train "
                "one model, give each the option `group`, or they may resume at different steps. "
                "If they are independent, a group of size 1 ends this warning",
                names[i], size);
        return;
    }
}
