/* A group from an MPI communicator. This is all in the header, so libsteward links no MPI. */
#ifndef STEWARD_MPI_H
#define STEWARD_MPI_H

#include <mpi.h>
#include <stdlib.h>

#include <steward/loop.h>

STW_BEGIN_DECLS

/* The group's `all_gather`. `user` holds the communicator's Fortran handle. */
static inline stw_status *stw_mpi_all_gather(void *user, const void *mine, void *all, size_t size) {
    MPI_Comm comm = MPI_Comm_f2c((MPI_Fint)(intptr_t)user);
    int error = MPI_Allgather(mine, (int)size, MPI_BYTE, all, (int)size, MPI_BYTE, comm);
    if (error == MPI_SUCCESS) return NULL;
    return stw_status_format(STW_INTERNAL, "MPI_Allgather() failed with the code %d", error);
}

/* The group's `on_hang`. It exits, and the launcher then ends the other ranks. It cannot use
 * MPI_Abort(), because only the training thread may call MPI. */
static inline void stw_mpi_exit_on_hang(void *user, int64_t step) {
    (void)user, (void)step;
    _Exit(1);
}

/* Fills the caller's `group`. Collective: all ranks of `comm` call this, on the thread that calls
 * MPI. The group has a duplicate of the communicator, which lasts until MPI_Finalize(). If MPI
 * fails, the loop that is given the group reports the error. */
static inline void stw_mpi_group_init(stw_group *group, MPI_Comm comm) {
    stw_group_init(group, sizeof *group);
    MPI_Comm own;
    if (MPI_Comm_dup(comm, &own) != MPI_SUCCESS ||
        MPI_Comm_rank(own, &group->rank) != MPI_SUCCESS ||
        MPI_Comm_size(own, &group->size) != MPI_SUCCESS) {
        group->size = 0;
        return;
    }
    group->all_gather = stw_mpi_all_gather;
    group->on_hang = stw_mpi_exit_on_hang;
    group->user = (void *)(intptr_t)MPI_Comm_c2f(own); /* NOLINT(performance-no-int-to-ptr) */
}

STW_END_DECLS

#endif
