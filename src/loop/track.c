/* Registers the state that a loop tracks, and what the program declares about it. */
#include "base/options.h"
#include "loop/parts.h"
#include "state/frozen.h"
#include "state/optional.h"
#include "state/pointers.h"

_Static_assert(STW_LOOP_SMALL_BUFFER == STW_SMALL_BUFFER, "the header states the capture's limit");

/* Takes `status`, the result of doing `verb` to the state called `name`, and records any error. */
static void record_result(stw_loop *loop, stw_status *status, const char *verb, const char *name) {
    stw_loop_record_error(loop,
                          stw_status_annotate(status, "cannot %s '%s'", verb, name ? name : ""));
}

/* These two return whether the call may go ahead, and otherwise record why not. */
static bool check_name(stw_loop *loop, const char *verb, const char *name) {
    if (!loop || loop->error) return false;
    if (!stw_is_given(name))
        record_result(loop, stw_status_format(STW_INVALID_ARGUMENT, "it needs a name"), verb, name);
    return !loop->error;
}

static bool check_name_and_phase(stw_loop *loop, const char *verb, const char *name) {
    if (!check_name(loop, verb, name)) return false;
    if (stw_loop_is_tracking(loop)) return true;
    record_result(
        loop,
        stw_status_format(STW_FAILED_PRECONDITION,
                          "track all state before the first stw_loop_next(), which restores "
                          "it; stw_loop_track_pointer() takes an array that is made later"),
        verb, name);
    return false;
}

/* ---- Buffers that stay in one place ---- */

static void track(stw_loop *loop, stw_state_entry entry) {
    if (check_name_and_phase(loop, "track", entry.info.name))
        record_result(loop, stw_state_track_tensor(loop->state, entry), "track", entry.info.name);
}

void stw_loop_track(stw_loop *loop, const char *name, stw_dtype dtype, void *data, int rank,
                    const int64_t *dims) {
    track(loop, (stw_state_entry){{name, dtype, rank, dims}, .data = data});
}

void stw_loop_track_replica(stw_loop *loop, const char *name, stw_dtype dtype, void *data, int rank,
                            const int64_t *dims) {
    track(loop, (stw_state_entry){{name, dtype, rank, dims}, .data = data, .sharing = STW_REPLICA});
}

void stw_loop_track_shard(stw_loop *loop, const char *name, stw_dtype dtype, void *data, int rank,
                          const int64_t *whole_dims, const int64_t *offsets, const int64_t *dims) {
    track(loop,
          (stw_state_entry){
              {name, dtype, rank, dims}, .data = data, .sharing = STW_SHARD, whole_dims, offsets});
}

void stw_loop_track_bytes(stw_loop *loop, const char *name, void *data, size_t size) {
    stw_loop_track(loop, name, STW_UINT8, data, 1, (int64_t[]){(int64_t)size});
}

void stw_loop_track_device(stw_loop *loop, const char *name, stw_dtype dtype, int rank,
                           const int64_t *dims, stw_copy_out_fn *copy_out, stw_copy_in_fn *copy_in,
                           void *user) {
    track(loop, (stw_state_entry){{name, dtype, rank, dims}, .copy_out = copy_out, copy_in, user});
}

static stw_status *set_device(stw_state *state, stw_tracked *tracked, void *device) {
    return stw_state_entry_set_device(&tracked->entry, &state->copiers, device);
}

void stw_loop_set_device(stw_loop *loop, const char *name, const stw_device *device) {
    const char *verb = "set the device of";
    if (check_name_and_phase(loop, verb, name))
        record_result(loop, stw_state_visit(loop->state, name, set_device, (void *)device), verb,
                      name);
}

/* ---- State that moves ---- */

/* Takes `status`, the result of making the collection. */
static void track_collection(stw_loop *loop, const char *name,
                             const stw_state_collection *collection, stw_status *status) {
    if (!status) status = stw_state_track_collection(loop->state, name, *collection);
    record_result(loop, status, "track", name);
}

void stw_loop_track_pointer(stw_loop *loop, const char *name, stw_dtype dtype, void **data,
                            int rank, const int64_t *dims) {
    if (!check_name_and_phase(loop, "track", name)) return;
    stw_state_collection made;
    const stw_tensor_info info = {name, dtype, rank, dims};
    track_collection(loop, name, &made, stw_pointer_collection(info, data, &made));
}

void stw_loop_track_resizable(stw_loop *loop, const char *name, stw_dtype dtype, void **data,
                              size_t *count, size_t *capacity) {
    if (!check_name_and_phase(loop, "track", name)) return;
    stw_state_collection made;
    track_collection(loop, name, &made,
                     stw_resizable_collection(dtype, data, count, capacity, &made));
}

static void track_prefix(stw_loop *loop, const char *prefix, stw_state_collection collection) {
    if (!check_name_and_phase(loop, "track", prefix)) return;
    collection.is_prefix = true;
    track_collection(loop, prefix, &collection,
                     collection.list ? NULL
                                     : stw_status_format(STW_INVALID_ARGUMENT, "`list` is NULL"));
}

void stw_loop_track_collection(stw_loop *loop, const char *prefix, stw_list_fn *list,
                               stw_prepare_fn *prepare, void *user) {
    track_prefix(loop, prefix, (stw_state_collection){.list = list, prepare, .user = user});
}

void stw_loop_track_shared_collection(stw_loop *loop, const char *prefix, stw_list_fn *list,
                                      stw_prepare_fn *prepare, void *user) {
    track_prefix(loop, prefix,
                 (stw_state_collection){.is_shared = true, list, prepare, .user = user});
}

const stw_bundle *stw_loop_stored(const stw_loop *loop) {
    return loop ? loop->stored : NULL;
}

/* ---- About tracked state ---- */

void stw_loop_optional(stw_loop *loop, const char *name, stw_init_fn *init, void *user) {
    const char *verb = "mark as optional";
    const stw_fallback fill = {init, .user = user};
    if (check_name_and_phase(loop, verb, name))
        record_result(loop, stw_state_make_optional(loop->state, name, fill), verb, name);
}

void stw_loop_freeze(stw_loop *loop, const char *name) {
    if (check_name(loop, "freeze", name))
        record_result(loop, stw_state_freeze(loop->state, name, loop->has_loaded), "freeze", name);
}

void stw_loop_drop(stw_loop *loop, const char *name) {
    if (check_name_and_phase(loop, "drop", name))
        record_result(loop, stw_state_drop(loop->state, name), "drop", name);
}

static stw_status *check_is_before_restore(const stw_loop *loop, const char *function) {
    if (stw_loop_is_tracking(loop)) return NULL;
    return stw_status_format(STW_FAILED_PRECONDITION, "call %s() before the first stw_loop_next()",
                             function);
}

static stw_status *add_restore_callback(stw_loop *loop, stw_restore_callback added) {
    STW_TRY(check_is_before_restore(loop, "stw_loop_on_restore"));
    STW_TRY(STW_RESERVE(&loop->on_restore, 1));
    loop->on_restore.items[loop->on_restore.count++] = added;
    return NULL;
}

void stw_loop_on_restore(stw_loop *loop, stw_restore_fn *callback, void *user) {
    if (loop && callback)
        stw_loop_record_error(loop,
                              add_restore_callback(loop, (stw_restore_callback){callback, user}));
}

/* ---- Hyperparameters ---- */

void stw_loop_hparams(stw_loop *loop, const stw_hparam *hparams, size_t count) {
    if (!loop) return;
    stw_event_writer *writer = loop->output.writer;
    stw_status *status = writer ? stw_event_writer_hparams(writer, hparams, count) : NULL;
    stw_loop_record_error(loop, status ? status : stw_hparams_set(&loop->hparams, hparams, count));
    if (loop->hparams.has_changed) stw_lifecycle_skip_replay_check(&loop->life);
}

void stw_loop_fix_hparam(stw_loop *loop, const char *name) {
    if (!check_name(loop, "fix", name)) return;
    stw_status *status = check_is_before_restore(loop, __func__);
    stw_loop_record_error(loop, status ? status : stw_names_add(&loop->hparams.fixed, name));
}
