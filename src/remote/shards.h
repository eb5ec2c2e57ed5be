/* A group's save to object storage. Each rank uploads its part itself, so the store stands in for
 * the shared file system of checkpoint/parts.h. */
#ifndef STW_REMOTE_SHARDS_H
#define STW_REMOTE_SHARDS_H

#include "remote/mirror.h"

/* In the local `directory`, the part of rank K is the bundle "K" and the file "K.done". */
#define STW_PART_DATA_SUFFIX ".data-00000-of-00001"
#define STW_PART_DONE_SUFFIX ".done"

typedef struct stw_group_save {
    stw_mirror *mirror; /* this rank's */
    stw_launch launch;  /* that of rank 0 */
    unsigned number;
    const char *directory;
    const char *name; /* of the checkpoint */
    int ranks;
    int shards; /* one more if there are frozen replicas */
} stw_group_save;

/* Fails unless `launch` has the latest claim in the store of `mirror`. */
STW_MUST_USE stw_status *stw_shards_check_launch(stw_mirror *mirror, stw_launch launch);

STW_MUST_USE stw_status *stw_shards_send(const stw_group_save *save, int rank);

/* For rank 0. Counts the parts that are in the store. */
STW_MUST_USE stw_status *stw_shards_count(const stw_group_save *save, int *out);
/* For rank 0, once all parts are in the store. Puts them into `directory`, with placeholders for
 * the other ranks' data. */
STW_MUST_USE stw_status *stw_shards_receive(const stw_group_save *save);

#endif
