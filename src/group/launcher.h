/* Detects a multi-process launcher, such as mpirun or torchrun, from the environment. */
#ifndef STW_GROUP_LAUNCHER_H
#define STW_GROUP_LAUNCHER_H

/* For a process with no group: warns if its launcher has started it as one of several. */
void stw_warn_if_one_of_several(void);

#endif
