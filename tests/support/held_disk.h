/* Holds saves up, or fails them, at their very start. */
#ifndef STW_TEST_HELD_DISK_H
#define STW_TEST_HELD_DISK_H

#include <stdatomic.h>

extern atomic_bool disk_is_held;
extern atomic_bool disk_is_full;
extern atomic_int saves_held;
extern atomic_int saves_failed;

/* Resets those, and obeys them until the test ends. */
void control_the_disk(void);

/* Waits until the directory "run" has a checkpoint, and no save under way. */
void wait_for_first_save(void);

#endif
