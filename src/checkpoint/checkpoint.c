#include "checkpoint/checkpoint.h"

#include <string.h>

#include "base/fs.h"
#include "base/proto.h"
#include "checkpoint/files.h"
#include "remote/download.h"

static stw_status *read_note(stw_checkpoint *checkpoint) {
    ProtobufCMessage *note;
    STW_TRY(stw_proto_unpack(&stw__note__descriptor, stw_bundle_note(checkpoint->bundle), &note));
    checkpoint->note = (Stw__Note *)note;
    /* The note passed its checksum, so this is not corruption, and must not cause a fallback. */
    if (!checkpoint->note)
        return stw_status_format(STW_INTERNAL, "cannot decode Steward's note in '%s.index'",
                                 checkpoint->prefix.text);
    if (checkpoint->note->version <= STW_NOTE_VERSION) return NULL;
    return stw_status_format(STW_UNIMPLEMENTED,
                             "'%s' has format version %u, and Steward " STW_VERSION
                             " reads up to %d: upgrade Steward",
                             checkpoint->prefix.text, checkpoint->note->version, STW_NOTE_VERSION);
}

/* Without a note, the name gives the step and the index file the time. */
static stw_status *read_step_and_time(stw_checkpoint *checkpoint) {
    const Stw__Note *note = checkpoint->note;
    checkpoint->step = note->has_step
                           ? note->step
                           : stw_checkpoint_name_step(stw_path_base(checkpoint->prefix.text));
    checkpoint->wall_time = note->wall_time;
    if (note->has_wall_time) return NULL;

    stw_path index;
    struct stat about;
    STW_TRY(stw_path_format(&index, "%s.index", checkpoint->prefix.text));
    STW_TRY(stw_fs_stat(index.text, &about));
    checkpoint->wall_time = (double)about.st_mtim.tv_sec + (double)about.st_mtim.tv_nsec * 1e-9;
    return NULL;
}

static stw_status *open_index(const char *path, stw_checkpoint *out) {
    *out = (stw_checkpoint){.step = -1};
    STW_TRY(stw_path_format(&out->prefix, "%s", path));
    STW_TRY(stw_bundle_open_leniently(path, &out->bundle));
    STW_TRY(read_note(out));
    if (stw_bundle_is_safetensors(out->bundle)) return NULL;
    const Stw__Note__End *end = out->note->end;
    if (end && end->reason <= STW_RUN_STOPPED)
        out->ending = (stw_ending){(stw_run_end)end->reason, end->last_step, .goal = end->goal};
    return read_step_and_time(out);
}

stw_status *stw_checkpoint_open_weights(const char *path, stw_checkpoint *out) {
    STW_TRY(open_index(path, out));
    return stw_bundle_fetch(out->bundle);
}

static stw_status *open_lazily(const char *prefix, stw_checkpoint *out) {
    STW_TRY(open_index(prefix, out));
    if (!stw_bundle_is_safetensors(out->bundle)) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "'%s' is safetensors, and not a checkpoint: warm-start from it",
                             prefix);
}

stw_status *stw_checkpoint_open(const char *prefix, stw_checkpoint *out) {
    STW_TRY(open_lazily(prefix, out));
    return stw_bundle_fetch(out->bundle);
}

/* Gives the checkpoint's prefix within the directory. */
static stw_status *locate(const char *directory, const char *name, stw_path *out) {
    bool exists = false;
    STW_TRY(stw_checkpoint_exists(directory, name, &exists));
    if (exists) return stw_path_format(out, "%s", name);
    STW_TRY(stw_path_format(out, "%s" STW_PREVIOUS, name));
    STW_TRY(stw_checkpoint_exists(directory, out->text, &exists));
    if (exists) return NULL;
    STW_TRY(stw_path_format(out, "%s", name));
    return stw_download_find(directory, name, out);
}

stw_status *stw_checkpoint_open_in(const char *directory, const char *name, stw_checkpoint *out) {
    *out = (stw_checkpoint){.step = -1};
    stw_path within, prefix;
    STW_TRY(locate(directory, name, &within));
    bool has_slash = directory[strlen(directory) - 1] == '/';
    STW_TRY(stw_path_format(&prefix, "%s%s%s", directory, has_slash ? "" : "/", within.text));
    return open_lazily(prefix.text, out);
}

void stw_checkpoint_close(stw_checkpoint *checkpoint) {
    stw_bundle_close(checkpoint->bundle);
    stw_proto_free(checkpoint->note);
    checkpoint->bundle = NULL;
    checkpoint->note = NULL;
}

const Stw__Note__Best *stw_note_find_best(const Stw__Note *note, const char *name) {
    for (size_t i = 0; note && i < note->n_best; i++)
        if (strcmp(note->best[i]->checkpoint, name) == 0) return note->best[i];
    return NULL;
}
