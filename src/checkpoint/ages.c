#include "checkpoint/ages.h"

/* What five checkpoints at the longest default interval cover. */
static const double oldest_age_secs = 2400;

/* The oldest checkpoint stays until the second oldest is old enough to take its place, so the
 * second has to stay too, and so do the newest two. Of the others, this deletes the one whose two
 * neighbours have the ratio of ages closest to 1. When only three are kept there is no room for the
 * second, and the oldest is deleted by its own age. */
size_t stw_choose_by_age(const double *secs, size_t count) {
    if (count < 4) return 0;
    double now = secs[count - 1];
    if (count == 4) return now - secs[0] >= oldest_age_secs ? 0 : 1;
    if (now - secs[1] >= oldest_age_secs) return 0;

    size_t chosen = count - 3;
    for (size_t i = chosen; i-- > 2;)
        if ((now - secs[i - 1]) * (now - secs[chosen + 1]) <
            (now - secs[chosen - 1]) * (now - secs[i + 1]))
            chosen = i;
    return chosen;
}
