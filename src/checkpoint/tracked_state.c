#include "checkpoint/tracked_state.h"

#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "base/proto.h"

enum { SIZE_LIMIT = 64 << 20 };

static stw_status *check_addition(const stw_tracked_state *state, const char *name,
                                  const void *data, size_t size) {
    if (!stw_is_given(name) || !data || size == 0)
        return stw_status_format(STW_INVALID_ARGUMENT, "tracked state needs a name and some bytes");
    size_t total = 0;
    for (size_t i = 0; i < state->count; i++) {
        if (strcmp(state->items[i].name, name) == 0)
            return stw_status_format(STW_ALREADY_EXISTS, "'%s' is tracked twice", name);
        total += state->items[i].size;
    }
    if (size <= SIZE_LIMIT - total) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "tracking '%s' would pass the limit of 64 MiB: keep large state in "
                             "variables",
                             name);
}

stw_status *stw_tracked_state_add(stw_tracked_state *state, const char *name, void *data,
                                  size_t size, bool optional) {
    STW_TRY(check_addition(state, name, data, size));
    STW_TRY(STW_RESERVE(state, 1));
    stw_tracked_bytes added = {strdup(name), data, size, optional, malloc(size)};
    if (!added.name || !added.initial) {
        free(added.name);
        free(added.initial);
        return stw_out_of_memory();
    }
    memcpy(added.initial, data, size);
    state->items[state->count++] = added;
    return NULL;
}

static void remove_at(stw_tracked_state *state, size_t index) {
    free(state->items[index].name);
    free(state->items[index].initial);
    state->items[index] = state->items[--state->count];
}

void stw_tracked_state_remove(stw_tracked_state *state, const char *name) {
    for (size_t i = 0; i < state->count; i++) {
        if (strcmp(state->items[i].name, name) != 0) continue;
        remove_at(state, i);
        return;
    }
}

void stw_tracked_state_free(stw_tracked_state *state) {
    while (state->count > 0) remove_at(state, state->count - 1);
    free(state->items);
    *state = (stw_tracked_state){0};
}

bool stw_tracked_state_is_required(const stw_tracked_state *state) {
    for (size_t i = 0; i < state->count; i++)
        if (!state->items[i].optional) return true;
    return false;
}

void stw_tracked_state_reset(const stw_tracked_state *state) {
    for (size_t i = 0; i < state->count; i++)
        memcpy(state->items[i].data, state->items[i].initial, state->items[i].size);
}

/* Encoded messages merge when they are joined, so each entry is packed as a note of its own. */
stw_status *stw_tracked_state_pack(const stw_tracked_state *state, stw_buffer *out) {
    for (size_t i = 0; i < state->count; i++) {
        Stw__Note__State entry = STW__NOTE__STATE__INIT;
        entry.name = state->items[i].name;
        entry.value = stw_proto_bytes(state->items[i].data, state->items[i].size);
        Stw__Note note = STW__NOTE__INIT;
        note.n_state = 1;
        note.state = (Stw__Note__State *[]){&entry};
        STW_TRY(stw_proto_pack(&note.base, out));
    }
    return NULL;
}

static const ProtobufCBinaryData *find_saved(const Stw__Note *note, const char *name) {
    for (size_t i = 0; i < note->n_state; i++)
        if (strcmp(note->state[i]->name, name) == 0) return &note->state[i]->value;
    return NULL;
}

stw_status *stw_tracked_state_check(const stw_tracked_state *state, const Stw__Note *note) {
    for (size_t i = 0; i < state->count; i++) {
        const stw_tracked_bytes *tracked = &state->items[i];
        const ProtobufCBinaryData *saved = find_saved(note, tracked->name);
        if (!saved && !tracked->optional)
            return stw_status_format(STW_NOT_FOUND,
                                     "it lacks the tracked state '%s': track that as optional to "
                                     "resume without it",
                                     tracked->name);
        if (saved && saved->len != tracked->size)
            return stw_status_format(STW_INVALID_ARGUMENT,
                                     "it has %zu bytes of '%s', and the program tracks %zu",
                                     saved->len, tracked->name, tracked->size);
    }
    return NULL;
}

void stw_tracked_state_load(const stw_tracked_state *state, const Stw__Note *note) {
    for (size_t i = 0; i < state->count; i++) {
        const stw_tracked_bytes *tracked = &state->items[i];
        const ProtobufCBinaryData *saved = find_saved(note, tracked->name);
        memcpy(tracked->data, saved ? saved->data : tracked->initial, tracked->size);
    }
}
