/* Baselines: what the machine does without Steward. Its speed drifts, so these are measured next to
 * each save. */
#ifndef STW_BENCH_MACHINE_H
#define STW_BENCH_MACHINE_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    char *from;
    char *to; /* in huge pages, as a snapshot is */
    size_t size;
} copier;

/* Its first copy is to fresh pages. */
copier new_copier(size_t mib);
void free_copier(copier *self);
double time_copy(const copier *self);

double time_plain_write(size_t mib);

/* Times a step while another core writes the copy past the page cache. With `copies_first`, that
 * core starts by making the copy. */
double time_step_beside_write(const copier *self, bool copies_first,
                              double (*time_step)(void *user), void *user);

/* Makes the files of `count` tiny checkpoints as a save does: in a staging directory, with syncs.
 */
double time_plain_fill(int count);

#endif
