/* The native loop, and a plain copy. Each job works in the current directory. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "bench.h"

static size_t number(const char *text) {
    return strtoull(text, NULL, 10);
}

/* ---- A model: floats in equal tensors ---- */

typedef struct {
    float *values;
    size_t count;
    bool has_batches; /* its passes wait for arithmetic, and not for memory */
} model;

static void update(const model *self) {
    for (size_t i = 0; i < self->count; i++) self->values[i] += 1;
}

static model new_model(size_t bytes) {
    model self = {.values = must_have(malloc(bytes)), .count = bytes / sizeof(float)};
    for (size_t i = 0; i < self.count; i++) self.values[i] = (float)(i % 1021);
    return self;
}

/* Reads the weights twice, as a forward and a backward pass would. */
static double read_twice(const model *self) {
    const int *bits = (const void *)self->values;
    int sum = 0;
    for (volatile int pass = 0; pass < 2; pass++)
        for (size_t i = 0; i < self->count; i++) sum ^= bits[i];
    return sum;
}

/* Multiplies each weight with the 16 rows of a batch. */
static double apply_to_batch(const model *self) {
    enum { ROWS = 16 };
    float sums[ROWS] = {0};
    for (size_t i = 0; i < self->count; i++)
#pragma GCC unroll 16
        for (int row = 0; row < ROWS; row++) sums[row] += self->values[i] * (float)(row + 2);
    double total = 0;
    for (int row = 0; row < ROWS; row++) total += sums[row];
    return total;
}

static stw_loop_options options_for(int64_t last_step, int64_t save_steps) {
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.logdir = "run";
    options.last_step = last_step;
    options.save_steps = save_steps;
    options.keep = 1;
    return options;
}

static stw_loop *supervise(const model *self, size_t tensors, const stw_loop_options *options) {
    stw_loop *loop = stw_loop_create(options);
    for (size_t i = 0; i < tensors; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "weights/%zu", i);
        size_t count = self->count / tensors;
        stw_loop_track(loop, name, STW_FLOAT32, self->values + i * count, 1,
                       &(int64_t){(int64_t)count});
    }
    return loop;
}

/* ---- Steps ---- */

enum { STEPS = 2000000 };

static void time_steps(const char *name, int64_t steps, stw_loop_options options) {
    model self = new_model(64);
    stw_loop *loop = supervise(&self, 1, &options);
    stw_loop_next(loop, NULL);
    for (int round = 0; round < ROUNDS; round++) {
        double start = now();
        for (int64_t i = 0; i < steps; i++) {
            stw_loop_loss(loop, 0.5);
            stw_loop_next(loop, NULL);
        }
        report(name, (now() - start) / (double)steps);
        if (round == 0) report("early_mib", peak_mib());
    }
    report("late_mib", peak_mib());
    stw_loop_stop(loop);
    must(stw_loop_finish(loop));
    free(self.values);
}

/* The argument is the interval at which the loss is logged. */
static void steps(const char *argument) {
    for (int round = 0; round < ROUNDS; round++) {
        double start = now();
        for (int i = 0; i < STEPS; i++) now();
        report("clock", (now() - start) / STEPS);
    }
    stw_loop_options options = options_for(STW_DEFAULT, STW_DEFAULT);
    options.summary_steps = (int64_t)number(argument);
    time_steps("step", STEPS, options);
}

static void scalars(const char *argument) {
    size_t count = number(argument);
    stw_event_writer *writer;
    must(stw_event_writer_create("run", NULL, &writer));
    double start = now();
    for (size_t i = 0; i < count; i++)
        must(stw_event_writer_scalar(writer, "loss", 0.5, (int64_t)i));
    must(stw_event_writer_flush(writer));
    report("scalar", (now() - start) / (double)count);
    must(stw_event_writer_finish(writer));

    stw_curves *curves;
    must(stw_curves_read("run", &curves));
    report("secs", now() - start);
    report("mib", peak_mib());
    stw_curves_destroy(curves);
}

/* ---- Saves, of as many MiB as the argument says ---- */

static void time_copy(const char *name, float *to, const model *from) {
    double start = now();
    memcpy(to, from->values, from->count * sizeof(float));
    if (to[1] != from->values[1]) must_have(NULL); /* so that it is not left out */
    report(name, now() - start);
}

static void copies(const char *argument) {
    size_t size = number(argument) * MIB;
    model from = new_model(size);
    float *to = must_have(aligned_alloc((size_t)2 * MIB, size));
    (void)madvise(to, size, MADV_HUGEPAGE); /* as a snapshot has */
    time_copy("first_copy", to, &from);
    for (int round = 0; round < ROUNDS; round++) time_copy("copy", to, &from);
    free(from.values);
    free(to);
}

static double held_secs; /* of the latest step, inside Steward's calls */

/* From the end of one step to the end of the next. */
static double time_step(stw_loop *loop, const model *self) {
    double start = now();
    stw_loop_next(loop, NULL);
    held_secs = now() - start;
    stw_loop_loss(loop, self->has_batches ? apply_to_batch(self) : read_twice(self));
    double marked_at = now();
    stw_loop_before_update(loop);
    held_secs += now() - marked_at;
    update(self);
    return now() - start;
}

/* The stall is what a step with a save before it takes beyond a usual one. The first launch shows
 * the save of the initial state, and the second a resumed run's first save and then the others. */
static void time_saves(const char *argument, bool marks_updates, bool has_batches) {
    enum { INTERVAL = 8 };
    model self = new_model(number(argument) * MIB);
    self.has_batches = has_batches;
    double before = peak_mib();
    stw_loop_options options = options_for(STW_DEFAULT, INTERVAL);
    options.marks_updates = marks_updates;
    stw_loop *loop = supervise(&self, TENSORS, &options);
    double initial = time_step(loop, &self);
    stw_loop_stop(loop);
    must(stw_loop_finish(loop));

    loop = supervise(&self, TENSORS, &options);
    time_step(loop, &self);
    for (int64_t round = 0; round <= ROUNDS; round++) {
        for (int i = 0; i < INTERVAL - 3; i++) time_step(loop, &self);
        double usual = (time_step(loop, &self) + time_step(loop, &self)) / 2;
        if (round == 0) report("initial_stall", initial - usual);
        double start = now();
        report(round > 0 ? "stall" : "first_stall", time_step(loop, &self) - usual);
        if (round > 0) report("held", held_secs);
        wait_for_commit(1 + (round + 1) * INTERVAL);
        report("durable", now() - start);
        wait_for_clean_up();
        if (!marks_updates) report_plain_write(number(argument));
    }
    report("extra_mib", peak_mib() - before - (double)number(argument));
    stw_loop_stop(loop);
    must(stw_loop_finish(loop));
    free(self.values);
}

static void saves(const char *argument) {
    time_saves(argument, false, false);
}

static void marked_saves(const char *argument) {
    time_saves(argument, true, false);
}

static void marked_batch_saves(const char *argument) {
    time_saves(argument, true, true);
}

/* The first run saves, and the others find it finished. */
static void restore_often(const model *self, size_t tensors, int rounds) {
    for (int round = 0; round <= rounds; round++) {
        stw_loop_options options = options_for(0, 1);
        double start = now();
        stw_loop *loop = supervise(self, tensors, &options);
        stw_loop_next(loop, NULL);
        if (round > 0) report("restore", now() - start);
        must(stw_loop_finish(loop));
    }
}

static void restores(const char *argument) {
    model self = new_model(number(argument) * MIB);
    restore_often(&self, TENSORS, ROUNDS);
    free(self.values);
}

typedef struct {
    stw_loop *loop;
    model weights;
} run;

static double time_step_of(void *user) {
    run *self = user;
    return time_step(self->loop, &self->weights);
}

/* With a save every so many seconds. */
static void time_whole_run(const char *argument, bool has_batches) {
    run self = {.weights = new_model((size_t)256 * MIB)};
    self.weights.has_batches = has_batches;
    stw_loop_options options = options_for(STW_DEFAULT, STW_DEFAULT);
    options.save_secs = (double)number(argument);
    self.loop = supervise(&self.weights, TENSORS, &options);
    report_whole_run(time_step_of, &self);
    stw_loop_stop(self.loop);
    must(stw_loop_finish(self.loop));
    free(self.weights.values);
}

static void whole_run(const char *argument) {
    time_whole_run(argument, false);
}

static void whole_batch_run(const char *argument) {
    time_whole_run(argument, true);
}

/* ---- Growth: each reports its whole time and its peak memory ---- */

static void save_and_restore(size_t bytes, size_t tensors) {
    model self = new_model(bytes);
    double start = now();
    restore_often(&self, tensors, 1);
    report("secs", now() - start);
    report("mib", peak_mib());
    free(self.values);
}

static void much_state(const char *argument) {
    save_and_restore(number(argument) * MIB, TENSORS);
}

static void many_tensors(const char *argument) {
    save_and_restore(number(argument) * 1024, number(argument));
}

static stw_status *count_step(void *count, stw_context *context) {
    (void)context;
    ++*(int64_t *)count;
    return NULL;
}

static void many_hooks(const char *argument) {
    int64_t count = 0;
    stw_hook_vtable vtable = STW_HOOK_VTABLE_INIT;
    vtable.after_step = count_step;
    stw_loop_options options = options_for(STW_DEFAULT, STW_DEFAULT);
    stw_hook **hooks = must_have(calloc(options.hook_count = number(argument), sizeof(void *)));
    for (size_t i = 0; i < options.hook_count; i++)
        must(stw_hook_create(&vtable, &count, &hooks[i]));
    options.hooks = hooks;
    double start = now();
    time_steps("step", STEPS / 10, options);
    report("secs", now() - start);
    report("mib", peak_mib());
    for (size_t i = 0; i < options.hook_count; i++) stw_hook_destroy(hooks[i]);
    free(hooks);
}

static double time_run(const model *self, int64_t last_step, int keep) {
    stw_loop_options options = options_for(last_step, 1);
    options.keep = keep;
    double start = now();
    stw_loop *loop = supervise(self, 1, &options);
    while (stw_loop_next(loop, NULL)) update(self);
    must(stw_loop_finish(loop));
    return now() - start;
}

/* Fills a directory, and then times a resume and 20 saves in it. */
static void many_checkpoints(const char *argument) {
    model self = new_model(64);
    int count = (int)number(argument);
    time_run(&self, count, count);
    report("secs", time_run(&self, count + 20, count));
    report("mib", peak_mib());
    free(self.values);
}

int main(int argc, char **argv) {
    static const job jobs[] = {
        {"steps", steps},
        {"scalars", scalars},
        {"copies", copies},
        {"saves", saves},
        {"marked_saves", marked_saves},
        {"marked_batch_saves", marked_batch_saves},
        {"restores", restores},
        {"whole_run", whole_run},
        {"whole_batch_run", whole_batch_run},
        {"much_state", much_state},
        {"many_tensors", many_tensors},
        {"many_hooks", many_hooks},
        {"many_checkpoints", many_checkpoints},
    };
    return run_job(jobs, sizeof jobs / sizeof *jobs, argc, argv);
}
