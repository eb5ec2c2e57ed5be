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

/* Fails unless the store of `mirror` has the claim of that launch. */
STW_MUST_USE stw_status *stw_shards_check_launch(stw_mirror *mirror, stw_launch launch);

STW_MUST_USE stw_status *stw_shards_send(const stw_group_save *save, int rank);

/* For rank 0. The first counts the parts that are in the store. Once that is all, the second makes
 * `directory` hold them, with placeholders for the others' data. */
STW_MUST_USE stw_status *stw_shards_count(const stw_group_save *save, int *out);
STW_MUST_USE stw_status *stw_shards_receive(const stw_group_save *save);

#endif
