#include "state/snapshot.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <steward/log.h>

#include "base/memory.h"
#include "base/tensor.h"
#include "base/thread.h"

enum { ALIGNMENT = 64, READ_AHEAD = 1024, PIECE_SIZE = 2 << 20 };

typedef struct {
    char *to;
    const char *from;
    size_t size;
} piece;

typedef struct {
    const stw_copier *copier;
    bool is_pinned;
} pin;

struct stw_snapshot {
    char *memory;
    size_t capacity;
    size_t used;
    bool was_refused;
    STW_ARRAY(pin) pins;
    pthread_t prefault_thread;
    atomic_bool is_prefaulting;
    STW_ARRAY(stw_tensor *) tensors;
    STW_ARRAY(piece) pieces;
    atomic_size_t pieces_taken;

    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t changed;
    size_t pieces_done;
    bool is_overlapping;
    stw_overlap_result result;
};

static atomic_size_t total_capacity; /* the capacity of the process's snapshots */

stw_status *stw_snapshot_create(stw_snapshot **out) {
    *out = malloc(sizeof **out);
    if (!*out) return stw_out_of_memory();
    **out = (stw_snapshot){.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    return NULL;
}

static void empty(stw_snapshot *snapshot) {
    while (snapshot->tensors.count > 0)
        stw_tensor_destroy(snapshot->tensors.items[--snapshot->tensors.count]);
    snapshot->used = snapshot->pieces.count = snapshot->pieces_done = 0;
    snapshot->pieces_taken = 0;
    snapshot->is_overlapping = false;
    snapshot->result = STW_UNCHANGED;
}

static void unmap(stw_snapshot *snapshot) {
    if (atomic_exchange(&snapshot->is_prefaulting, false))
        pthread_join(snapshot->prefault_thread, NULL);
    while (snapshot->pins.count > 0) {
        pin last = snapshot->pins.items[--snapshot->pins.count];
        if (last.is_pinned) stw_copier_unpin(last.copier, snapshot->memory);
    }
    if (snapshot->memory) munmap(snapshot->memory, snapshot->capacity);
    total_capacity -= snapshot->capacity;
    snapshot->memory = NULL;
    snapshot->capacity = 0;
}

void stw_snapshot_destroy(stw_snapshot *snapshot) {
    if (!snapshot) return;
    empty(snapshot);
    unmap(snapshot);
    free(snapshot->tensors.items);
    free(snapshot->pieces.items);
    free(snapshot->pins.items);
    free(snapshot);
}

/* ---- Whether to copy ---- */

/* Besides its copy, a background save maps the stacks of its threads, the writer's buffer, and an
 * arena of malloc(), which takes 128 MiB to align. Little of that is ever resident. */
static uint64_t mapped_by_a_save(void) {
    enum { THREADS = 9, BUFFER_AND_ARENA = 144 << 20 };
    size_t stack = 8 << 20;
    pthread_attr_t defaults;
    if (pthread_getattr_default_np(&defaults) == 0) {
        (void)pthread_attr_getstacksize(&defaults, &stack);
        pthread_attr_destroy(&defaults);
    }
    return (uint64_t)THREADS * stack + BUFFER_AND_ARENA;
}

/* Until a step has run, the program's own need for memory is unknown. A job that fits must not be
 * killed for a copy, so a copy may then take only a 32nd of the room. Under a limit on address
 * space it gets none, since even a tiny copy maps the stacks of its threads. */
size_t stw_snapshot_budget(stw_memory_room room, size_t held, bool has_stepped) {
    enum { WRITE_BUFFER = 8 << 20, PARTS = 2, PARTS_BEFORE_A_STEP = 32 };
    uint64_t resident = stw_bytes_left(room.resident, WRITE_BUFFER);
    if (!has_stepped) return room.mapped == STW_UNLIMITED ? resident / PARTS_BEFORE_A_STEP : 0;
    uint64_t mapped = stw_bytes_left(room.mapped, mapped_by_a_save());
    return (MIN(resident, mapped) + held) / PARTS;
}

static size_t find_budget(size_t held, bool has_stepped) {
    return stw_snapshot_budget(stw_find_memory_room(""), held, has_stepped);
}

/* With no room the limit is 1, not 0. With 0 the store is not asked for a snapshot, and so would
 * never free the previous one. */
size_t stw_snapshot_limit(int64_t cap, size_t size, bool has_stepped, int sharers) {
    if (cap == 0) return 0;
    size_t limit = find_budget(total_capacity, has_stepped) / (size_t)sharers;
    if (cap > 0) limit = MIN(limit, (size_t)cap);
    if (has_stepped) return MAX(limit, 1);
    return size <= limit ? limit : 0;
}

static void refuse(stw_snapshot *snapshot, size_t size, size_t limit) {
    const double mebibyte = 1 << 20;
    empty(snapshot);
    unmap(snapshot);
    if (snapshot->was_refused) return;
    stw_log(STW_LOG_INFO,
            "training waits for each save: a copy of the state takes %.1f MiB, and the spare "
            "memory and the snapshot limit allow %.1f",
            (double)size / mebibyte, (double)limit / mebibyte);
}

bool stw_snapshot_admit(stw_snapshot *snapshot, size_t size, size_t limit) {
    if (limit == 0) return false;
    /* `limit` counts all snapshots' memory as available, but only this one's can be reused. */
    if (total_capacity > snapshot->capacity) {
        size_t budget = find_budget(snapshot->capacity, true);
        limit = MIN(limit, budget);
    }
    bool fits = size <= limit;
    if (!fits) refuse(snapshot, size, limit);
    snapshot->was_refused = !fits;
    return fits;
}

/* ---- Filling ---- */

/* Maps a little more than `size`, so that a state that grows slightly keeps its pages. */
static bool map(stw_snapshot *snapshot, size_t size) {
    unmap(snapshot);
    size = roundup(size + size / 1024, (size_t)getpagesize());
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return false;
    stw_prefer_huge_pages(memory, size);
    (void)madvise(memory, size, MADV_DONTFORK); /* only advice: no copy-on-write after a fork */
    snapshot->memory = memory;
    snapshot->capacity = size;
    total_capacity += size;
    return true;
}

bool stw_snapshot_reset(stw_snapshot *snapshot, size_t count, size_t size) {
    empty(snapshot);
    stw_status *status =
        stw_status_first(STW_RESERVE(&snapshot->tensors, count),
                         STW_RESERVE(&snapshot->pieces, count + size / PIECE_SIZE));
    bool has_lists = !status;
    stw_status_free(status);
    size += (count + 1) * ALIGNMENT;
    return has_lists && (size <= snapshot->capacity || map(snapshot, size));
}

/* This changes no byte, so it is safe beside a copy. It stops if the kernel lacks
 * MADV_POPULATE_WRITE. */
static void *fault_pages_in(void *argument) {
    const stw_snapshot *snapshot = argument;
    for (size_t at = 0; snapshot->is_prefaulting && snapshot->capacity - at >= PIECE_SIZE;
         at += PIECE_SIZE)
        if (madvise(snapshot->memory + at, PIECE_SIZE, MADV_POPULATE_WRITE) != 0) break;
    return NULL;
}

void stw_snapshot_warm_up(stw_snapshot *snapshot, size_t count, size_t size) {
    /* A later step, such as an evaluation, may need more memory than the first. */
    enum { SAFETY_FACTOR = 4 };
    if (snapshot->memory || size > find_budget(0, true) / SAFETY_FACTOR) return;
    if (!stw_snapshot_reset(snapshot, count, size)) return;
    snapshot->is_prefaulting = true;
    stw_status *status =
        stw_thread_spawn_on_other_core(fault_pages_in, snapshot, &snapshot->prefault_thread);
    if (status) snapshot->is_prefaulting = false;
    stw_status_free(status);
}

static stw_status *add(stw_snapshot *snapshot, const stw_tensor_info *info, piece *out) {
    stw_tensor *tensor;
    out->to = snapshot->memory + snapshot->used;
    STW_TRY(stw_tensor_wrap(info->dtype, info->rank, info->dims, out->to, NULL, NULL, &tensor));
    stw_snapshot_adopt(snapshot, tensor);
    out->size = stw_tensor_byte_size(tensor);
    snapshot->used += out->size;
    return NULL;
}

stw_status *stw_snapshot_add_now(stw_snapshot *snapshot, const stw_tensor_info *info,
                                 const void *from) {
    piece whole;
    STW_TRY(add(snapshot, info, &whole));
    if (whole.size > 0) memcpy(whole.to, from, whole.size);
    return NULL;
}

stw_status *stw_snapshot_add_later(stw_snapshot *snapshot, const stw_tensor_info *info,
                                   const void *from) {
    piece whole;
    STW_TRY(add(snapshot, info, &whole));
    for (size_t at = 0; at < whole.size; at += PIECE_SIZE) {
        size_t size = whole.size - at < PIECE_SIZE ? whole.size - at : PIECE_SIZE;
        snapshot->pieces.items[snapshot->pieces.count++] =
            (piece){whole.to + at, (const char *)from + at, size};
    }
    return NULL;
}

stw_status *stw_snapshot_add_room(stw_snapshot *snapshot, const stw_tensor_info *info,
                                  void **out_room) {
    piece whole;
    snapshot->used += -snapshot->used % ALIGNMENT;
    STW_TRY(add(snapshot, info, &whole));
    *out_room = whole.to;
    return NULL;
}

static stw_status *pin_once(stw_snapshot *snapshot, stw_copier *copier) {
    for (size_t i = 0; i < snapshot->pins.count; i++)
        if (snapshot->pins.items[i].copier == copier) return NULL;
    STW_TRY(STW_RESERVE(&snapshot->pins, 1));
    snapshot->pins.items[snapshot->pins.count++] =
        (pin){copier, stw_copier_pin(copier, snapshot->memory, snapshot->capacity)};
    return NULL;
}

stw_status *stw_snapshot_add_pinned(stw_snapshot *snapshot, const stw_tensor_info *info,
                                    stw_copier *copier, char **out_room) {
    piece whole;
    STW_TRY(pin_once(snapshot, copier));
    STW_TRY(add(snapshot, info, &whole));
    *out_room = whole.to;
    return NULL;
}

void stw_snapshot_adopt(stw_snapshot *snapshot, stw_tensor *tensor) {
    snapshot->tensors.items[snapshot->tensors.count++] = tensor;
}

const stw_tensor *const *stw_snapshot_tensors(const stw_snapshot *snapshot) {
    return (const stw_tensor *const *)snapshot->tensors.items;
}

/* ---- Copying ---- */

/* Copies with non-temporal stores, which are quicker for this much data and leave the cache to the
 * training. Memory bandwidth is the limit, so wider loads or more streams gain little. */
static void copy_piece(piece next) {
    size_t done = 0;
#ifdef __SSE2__
    if (next.size >= READ_AHEAD) memcpy(next.to, next.from, done = -(uintptr_t)next.to % ALIGNMENT);
    for (; next.size - done >= READ_AHEAD + ALIGNMENT; done += ALIGNMENT) {
        const __m128i *from = (const __m128i *)(next.from + done);
        __m128i *to = (__m128i *)(next.to + done);
        __builtin_prefetch(next.from + done + READ_AHEAD); /* hardware prefetch stops at pages */
        _mm_stream_si128(to, _mm_loadu_si128(from));
        _mm_stream_si128(to + 1, _mm_loadu_si128(from + 1));
        _mm_stream_si128(to + 2, _mm_loadu_si128(from + 2));
        _mm_stream_si128(to + 3, _mm_loadu_si128(from + 3));
    }
    _mm_sfence();
#endif
    memcpy(next.to + done, next.from + done, next.size - done);
}

void stw_snapshot_copy_on_this_thread(stw_snapshot *snapshot) {
    size_t copied = 0;
    for (size_t i; (i = snapshot->pieces_taken++) < snapshot->pieces.count; copied++)
        copy_piece(snapshot->pieces.items[i]);

    pthread_mutex_lock(&snapshot->mutex);
    snapshot->pieces_done += copied;
    pthread_cond_broadcast(&snapshot->changed);
    while (snapshot->pieces_done < snapshot->pieces.count)
        pthread_cond_wait(&snapshot->changed, &snapshot->mutex);
    pthread_mutex_unlock(&snapshot->mutex);
}

static void *copy_thread(void *snapshot) {
    stw_snapshot_copy_on_this_thread(snapshot);
    return NULL;
}

void stw_snapshot_copy(stw_snapshot *snapshot) {
    stw_run_on_cores(copy_thread, snapshot, snapshot->used);
}

void stw_snapshot_begin_overlap(stw_snapshot *snapshot, bool is_device_copying) {
    pthread_mutex_lock(&snapshot->mutex);
    snapshot->is_overlapping = is_device_copying || snapshot->pieces_done < snapshot->pieces.count;
    pthread_mutex_unlock(&snapshot->mutex);
}

void stw_snapshot_end_overlap(stw_snapshot *snapshot, stw_overlap_result result) {
    stw_snapshot_copy_on_this_thread(snapshot);
    pthread_mutex_lock(&snapshot->mutex);
    if (snapshot->is_overlapping) snapshot->result = result;
    snapshot->is_overlapping = false;
    pthread_cond_broadcast(&snapshot->changed);
    pthread_mutex_unlock(&snapshot->mutex);
}

stw_overlap_result stw_snapshot_await_update(stw_snapshot *snapshot) {
    pthread_mutex_lock(&snapshot->mutex);
    while (snapshot->is_overlapping) pthread_cond_wait(&snapshot->changed, &snapshot->mutex);
    stw_overlap_result result = snapshot->result;
    pthread_mutex_unlock(&snapshot->mutex);
    return result;
}
