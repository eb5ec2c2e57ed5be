/* One open checkpoint: a tensor bundle, and the note (proto/note.proto) that Steward keeps in its
 * index. */
#ifndef STW_CHECKPOINT_CHECKPOINT_H
#define STW_CHECKPOINT_CHECKPOINT_H

#include <steward/run_directory.h>

#include "base/path.h"
#include "format/bundle.h"
#include "note.pb-c.h"

/* Raise it only for a change that older releases must not ignore. */
enum { STW_NOTE_VERSION = 1 };

/* What opening gives for a checkpoint that is damaged or gone, as opposed to unreadable for now. */
#define STW_DAMAGE_CODES (STW_CODE_BIT(STW_DATA_LOSS) | STW_CODE_BIT(STW_NOT_FOUND))

/* Why a run ended, and the target that it had. A later launch with a further target reopens the
 * run. */
typedef struct stw_ending {
    stw_run_end reason;
    int64_t last_step; /* or STW_DEFAULT */
    uint32_t goal;     /* a checksum of any other stop conditions, or 0 */
    bool is_lasting;   /* later launches stay finished too; not stored */
} stw_ending;

typedef struct stw_checkpoint {
    stw_path prefix;
    stw_bundle *bundle;
    Stw__Note *note; /* empty if TensorFlow wrote the checkpoint */
    int64_t step;    /* -1 if unknown */
    double wall_time;
    stw_ending ending;
} stw_checkpoint;

/* Close `out` whether this fails or not. */
STW_SHARED STW_MUST_USE stw_status *stw_checkpoint_open(const char *prefix, stw_checkpoint *out);

/* As stw_checkpoint_open(), but `path` may also be safetensors, which have an empty note, no step
 * and no time. */
STW_MUST_USE stw_status *stw_checkpoint_open_weights(const char *path, stw_checkpoint *out);

/* stw_checkpoint_open() by name. While a checkpoint is being replaced, this opens its previous
 * generation. A shard in object storage is downloaded only when it is read. */
STW_MUST_USE stw_status *stw_checkpoint_open_in(const char *directory, const char *name,
                                                stw_checkpoint *out);

STW_SHARED void stw_checkpoint_close(stw_checkpoint *checkpoint);

/* The entry of a note's best checkpoints that has this name, or NULL. */
const Stw__Note__Best *stw_note_find_best(const Stw__Note *note, const char *name);

#endif
