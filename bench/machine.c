#include "machine.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bench.h"

static void fill(void *memory, size_t size) {
    uint32_t *words = memory;
    for (size_t i = 0; i < size / sizeof *words; i++) words[i] = (uint32_t)i * 2654435761U;
}

copier new_copier(size_t mib) {
    size_t size = mib * MIB;
    copier self = {must_have(malloc(size)), must_have(aligned_alloc((size_t)2 * MIB, size)), size};
    fill(self.from, size);
    (void)madvise(self.to, size, MADV_HUGEPAGE);
    return self;
}

void free_copier(copier *self) {
    free(self->from);
    free(self->to);
}

double time_copy(const copier *self) {
    double start = now();
    memcpy(self->to, self->from, self->size);
    return now() - start;
}

static int create_file(int flags) {
    int file = open("plain", O_WRONLY | O_CREAT | O_EXCL | flags, 0666);
    must_hold(file >= 0, "create a file");
    return file;
}

/* Waits for the removal, so that the next measurement does not pay for it. */
static void remove_file(void) {
    must_hold(unlink("plain") == 0, "remove a file");
    sync();
}

double time_plain_write(size_t mib) {
    static uint32_t block[MIB / sizeof(uint32_t)];
    fill(block, MIB);
    double start = now();
    int file = create_file(0);
    for (size_t i = 0; i < mib; i++) must_hold(write(file, block, MIB) == MIB, "write");
    must_hold(fsync(file) == 0 && close(file) == 0, "sync");
    double secs = now() - start;
    remove_file();
    return secs;
}

typedef struct {
    const copier *copy;
    bool copies_first;
    atomic_bool is_over;
} side_write;

static void *write_aside(void *argument) {
    enum { PIECE = 8 * MIB };
    side_write *self = argument;
    if (self->copies_first) time_copy(self->copy);
    int file = create_file(O_DIRECT);
    for (size_t at = 0; at < self->copy->size && !self->is_over; at += PIECE)
        must_hold(write(file, self->copy->to + at, PIECE) == PIECE, "write past the page cache");
    must_hold(close(file) == 0, "close a file");
    return NULL;
}

static pthread_t start_on_another_core(side_write *work) {
    cpu_set_t cores;
    pthread_attr_t attributes;
    pthread_t thread = {0};
    must_hold(sched_getaffinity(0, sizeof cores, &cores) == 0, "list the cores");
    if (CPU_COUNT(&cores) > 1) CPU_CLR((size_t)sched_getcpu(), &cores);
    must_hold(pthread_attr_init(&attributes) == 0 &&
                  pthread_attr_setaffinity_np(&attributes, sizeof cores, &cores) == 0 &&
                  pthread_create(&thread, &attributes, write_aside, work) == 0,
              "start a thread");
    pthread_attr_destroy(&attributes);
    return thread;
}

double time_step_beside_write(const copier *self, bool copies_first,
                              double (*time_step)(void *user), void *user) {
    side_write work = {.copy = self, .copies_first = copies_first};
    pthread_t thread = start_on_another_core(&work);
    double secs = time_step(user);
    work.is_over = true;
    pthread_join(thread, NULL);
    remove_file();
    return secs;
}

static void make_file(const char *staged, const char *final) {
    int file = open(staged, O_WRONLY | O_CREAT | O_EXCL, 0666);
    must_hold(file >= 0 && write(file, "x", 1) == 1 && fsync(file) == 0 && close(file) == 0,
              "write a file");
    must_hold(final ? rename(staged, final) == 0 : unlink(staged) == 0, "put a file away");
    int directory = open(".", O_RDONLY);
    must_hold(directory >= 0 && fsync(directory) == 0 && close(directory) == 0, "sync a directory");
}

double time_plain_fill(int count) {
    double start = now();
    for (int i = 0; i < count; i++) {
        char data[32], index[32];
        (void)snprintf(data, sizeof data, "%d.data", i);
        (void)snprintf(index, sizeof index, "%d.index", i);
        must_hold(mkdir("staging", 0777) == 0, "make a directory");
        make_file("staging/first-index", NULL);
        make_file("staging/plan", NULL);
        make_file("staging/data", data);
        make_file("staging/index", index);
        make_file("staging/state", "checkpoint");
        must_hold(rmdir("staging") == 0, "remove a directory");
    }
    return now() - start;
}
