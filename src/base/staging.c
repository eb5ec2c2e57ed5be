#include "base/staging.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/memory.h"
#include "base/tensor.h"
#include "base/thread.h"

enum { ALIGNMENT = 64, PIECE_SIZE = 2 << 20 };

typedef struct {
    char *to; /* aligned */
    const char *from;
    size_t size;
} piece;

struct stw_staging {
    char *memory;
    size_t capacity;
    size_t used;
    pthread_t warmer;
    atomic_bool is_warming;
    STW_ARRAY(stw_tensor *) tensors;
    STW_ARRAY(piece) pieces;
    atomic_size_t pieces_taken;

    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t changed;
    size_t pieces_done;
    bool is_exposed;
    bool is_spoiled;
};

stw_status *stw_staging_create(stw_staging **out) {
    *out = malloc(sizeof **out);
    if (!*out) return stw_out_of_memory();
    **out = (stw_staging){.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    return NULL;
}

static void empty(stw_staging *staging) {
    while (staging->tensors.count > 0)
        stw_tensor_destroy(staging->tensors.items[--staging->tensors.count]);
    staging->used = staging->pieces.count = staging->pieces_done = 0;
    staging->pieces_taken = 0;
    staging->is_exposed = staging->is_spoiled = false;
}

static void unmap(stw_staging *staging) {
    if (atomic_exchange(&staging->is_warming, false)) pthread_join(staging->warmer, NULL);
    if (staging->memory) munmap(staging->memory, staging->capacity);
    staging->memory = NULL;
    staging->capacity = 0;
}

void stw_staging_destroy(stw_staging *staging) {
    if (!staging) return;
    empty(staging);
    unmap(staging);
    free(staging->tensors.items);
    free(staging->pieces.items);
    free(staging);
}

/* ---- Filling ---- */

static bool map(stw_staging *staging, size_t size) {
    unmap(staging);
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return false;
    /* Only advice: far fewer page faults, and no copy-on-write after the program forks. */
    (void)madvise(memory, size, MADV_HUGEPAGE);
    (void)madvise(memory, size, MADV_DONTFORK);
    staging->memory = memory;
    staging->capacity = size;
    return true;
}

bool stw_staging_reset(stw_staging *staging, size_t count, size_t size) {
    empty(staging);
    stw_status *status = stw_status_first(STW_RESERVE(&staging->tensors, count),
                                          STW_RESERVE(&staging->pieces, count + size / PIECE_SIZE));
    bool has_lists = !status;
    stw_status_free(status);
    size += (count + 1) * ALIGNMENT;
    return has_lists && (size <= staging->capacity || map(staging, size));
}

/* It changes no byte, so a copy may overtake it. A kernel that lacks the advice ends it. */
static void *fault_pages_in(void *argument) {
    const stw_staging *staging = argument;
    for (size_t at = 0; staging->is_warming && staging->capacity - at >= PIECE_SIZE;
         at += PIECE_SIZE)
        if (madvise(staging->memory + at, PIECE_SIZE, MADV_POPULATE_WRITE) != 0) break;
    return NULL;
}

void stw_staging_warm_up(stw_staging *staging, size_t count, size_t size) {
    if (staging->memory || !stw_staging_reset(staging, count, size)) return;
    staging->is_warming = true;
    stw_status *status = stw_thread_spawn(fault_pages_in, staging, &staging->warmer);
    if (status) staging->is_warming = false;
    stw_status_free(status);
}

stw_status *stw_staging_add(stw_staging *staging, const stw_tensor_info *info, const void *from,
                            void **out_data) {
    char *room = staging->memory + staging->used;
    stw_tensor *tensor;
    STW_TRY(stw_tensor_wrap(info->dtype, info->rank, info->dims, room, NULL, NULL, &tensor));
    stw_staging_adopt(staging, tensor);
    size_t size = stw_tensor_byte_size(tensor);
    staging->used += (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    for (size_t at = 0; from && at < size; at += PIECE_SIZE)
        staging->pieces.items[staging->pieces.count++] = (piece){
            room + at, (const char *)from + at, size - at < PIECE_SIZE ? size - at : PIECE_SIZE};
    if (out_data) *out_data = room;
    return NULL;
}

void stw_staging_adopt(stw_staging *staging, stw_tensor *tensor) {
    staging->tensors.items[staging->tensors.count++] = tensor;
}

const stw_tensor *const *stw_staging_tensors(const stw_staging *staging) {
    return (const stw_tensor *const *)staging->tensors.items;
}

/* ---- Copying ---- */

/* Past the cache, which is quicker for this much data, and leaves the cache to the training. */
static void copy_piece(const piece *next) {
    size_t done = 0;
#ifdef __SSE2__
    for (; next->size - done >= ALIGNMENT; done += ALIGNMENT)
        for (size_t i = done; i < done + ALIGNMENT; i += sizeof(__m128i))
            _mm_stream_si128((__m128i *)(next->to + i),
                             _mm_loadu_si128((const __m128i *)(next->from + i)));
    _mm_sfence();
#endif
    memcpy(next->to + done, next->from + done, next->size - done);
}

void stw_staging_help(stw_staging *staging) {
    size_t copied = 0;
    for (size_t i; (i = staging->pieces_taken++) < staging->pieces.count; copied++)
        copy_piece(&staging->pieces.items[i]);

    pthread_mutex_lock(&staging->mutex);
    staging->pieces_done += copied;
    pthread_cond_broadcast(&staging->changed);
    while (staging->pieces_done < staging->pieces.count)
        pthread_cond_wait(&staging->changed, &staging->mutex);
    pthread_mutex_unlock(&staging->mutex);
}

static void *help(void *staging) {
    stw_staging_help(staging);
    return NULL;
}

void stw_staging_copy(stw_staging *staging) {
    stw_run_on_cores(help, staging, staging->used);
}

void stw_staging_expose(stw_staging *staging) {
    pthread_mutex_lock(&staging->mutex);
    staging->is_exposed = staging->pieces_done < staging->pieces.count;
    pthread_mutex_unlock(&staging->mutex);
}

void stw_staging_settle(stw_staging *staging, bool kept_promise) {
    stw_staging_help(staging);
    pthread_mutex_lock(&staging->mutex);
    staging->is_spoiled |= staging->is_exposed && !kept_promise;
    staging->is_exposed = false;
    pthread_cond_broadcast(&staging->changed);
    pthread_mutex_unlock(&staging->mutex);
}

bool stw_staging_await(stw_staging *staging) {
    stw_staging_help(staging);
    pthread_mutex_lock(&staging->mutex);
    while (staging->is_exposed) pthread_cond_wait(&staging->changed, &staging->mutex);
    bool is_sound = !staging->is_spoiled;
    pthread_mutex_unlock(&staging->mutex);
    return is_sound;
}
