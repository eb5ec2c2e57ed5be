/* A small loop for the tests of object storage. Each of its weights equals the step. */
#ifndef STW_TEST_REMOTE_TRAINER_H
#define STW_TEST_REMOTE_TRAINER_H

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <steward/steward.h>

#include "base/fs.h"
#include "loop/parts.h"
#include "support/fake_store.h"
#include "support/test.h"

#define URL "s3://bucket/run"
enum { COUNT = 1000, SHARD_SIZE = COUNT * sizeof(double) };

typedef struct trainer {
    stw_loop_options options;
    stw_safety safety;
    bool has_base;   /* which is frozen */
    bool runs_ahead; /* otherwise each step waits for the upload before it */
    void (*on_step)(struct trainer *self, stw_loop *loop, int64_t step);
    int64_t first_step; /* -1 if it took none */
    double weights[COUNT], base[COUNT];
} trainer;

static inline trainer *new_trainer(trainer *self, int64_t last_step) {
    *self = (trainer){STW_LOOP_OPTIONS_INIT, STW_SAFETY_INIT, .first_step = -1};
    self->options.logdir = URL;
    self->options.last_step = last_step;
    self->options.save_steps = 1;
    self->options.keep = 2;
    self->options.snapshot_limit = 0;
    self->options.progress_secs = 0;
    self->options.safety = &self->safety;
    return self;
}

/* Any thread may call it. */
static inline stw_status *train(trainer *self) {
    for (int i = 0; i < COUNT; i++) self->weights[i] = 0, self->base[i] = i;
    self->first_step = -1;
    stw_loop *loop = stw_loop_create(&self->options);
    stw_loop_track(loop, "w", STW_FLOAT64, self->weights, 1, (int64_t[]){COUNT});
    if (self->has_base)
        stw_loop_track(loop, "base", STW_FLOAT64, self->base, 1, (int64_t[]){COUNT});
    if (self->has_base) stw_loop_freeze(loop, "base");
    for (int64_t step; stw_loop_next(loop, &step);) {
        if (self->first_step < 0) self->first_step = step;
        if (!self->runs_ahead && loop->life.uploader)
            stw_status_free(stw_uploader_flush(loop->life.uploader, NULL, NULL));
        for (int i = 0; i < COUNT; i++) self->weights[i]++;
        stw_loop_loss(loop, 1 / (double)(step + 1));
        if (self->on_step) self->on_step(self, loop, step + 1);
    }
    return stw_loop_finish(loop);
}

/* The step of the checkpoint that loads, or -1. */
static inline int64_t load_step(const char *path, stw_load_choice choice) {
    double weights[COUNT];
    int64_t step;
    const stw_load_target target = {"w", STW_FLOAT64, weights, 1, (int64_t[]){COUNT}};
    stw_status_free(stw_load(path, choice, &target, 1, &step));
    return step >= 0 && weights[COUNT - 1] == (double)step ? step : -1;
}

/* Verifies each checkpoint of a local run or a download, and gives their steps, as in "4 3 0". */
static inline const char *steps_in(const char *directory) {
    stw_checkpoint_list *list;
    assert_ok(stw_checkpoint_list_read(directory, &list));
    const char *steps = "";
    const stw_checkpoint_info *info;
    for (size_t i = 0; (info = stw_checkpoint_list_at(list, i)); i++) {
        stw_bundle *bundle;
        assert_ok(stw_bundle_open(info->prefix, &bundle));
        assert_ok(stw_bundle_verify(bundle, NULL));
        stw_bundle_close(bundle);
        steps = text("%s%s%d", steps, i ? " " : "", (int)info->step);
    }
    stw_checkpoint_list_destroy(list);
    return steps;
}

static inline void wipe_cache(void) {
    assert_ok(stw_fs_remove_tree("cache"));
}

/* Changes one byte, and keeps the size and the inode. */
static inline void corrupt(const char *path) {
    FILE *file = fopen(path, "r+");
    assert_non_null(file);
    assert_int_equal(fseek(file, 20, SEEK_SET), 0);
    int byte = fgetc(file);
    assert_int_equal(fseek(file, 20, SEEK_SET), 0);
    assert_int_not_equal(fputc(byte ^ 1, file), EOF);
    assert_int_equal(fclose(file), 0);
}

#endif
