/* The native loop. Each job works in the current directory. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bench.h"
#include "machine.h"

static size_t number(const char *text) {
    return strtoull(text, NULL, 10);
}

/* ---- A model: floats in equal tensors ---- */

typedef struct {
    float *values;
    size_t count;
    bool has_batches; /* its passes are bound by arithmetic, not by memory */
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
    typedef float rows __attribute__((vector_size(4 * sizeof(float))));
    const rows input = {2, 3, 4, 5};
    rows a = {0}, b = {0}, c = {0}, d = {0};
    for (size_t i = 0; i < self->count; i++) {
        float weight = self->values[i];
        a += weight * input, b += weight * (input + 4), c += weight * (input + 8),
            d += weight * (input + 12);
    }
    rows sum = a + b + c + d;
    return sum[0] + sum[1] + sum[2] + sum[3];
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

static void fresh_copy(const char *argument) {
    copier plain = new_copier(number(argument));
    report("fresh_copy", time_copy(&plain));
    report("copy", time_copy(&plain));
    free_copier(&plain);
}

typedef struct {
    stw_loop *loop;
    model weights;
    double held_secs; /* of the latest step, inside Steward's calls */
} run;

/* From the end of one step to the end of the next. */
static double time_step(void *user) {
    run *self = user;
    const model *weights = &self->weights;
    double start = now();
    stw_loop_next(self->loop, NULL);
    self->held_secs = now() - start;
    stw_loop_loss(self->loop, weights->has_batches ? apply_to_batch(weights) : read_twice(weights));
    double marked_at = now();
    stw_loop_before_update(self->loop);
    self->held_secs += now() - marked_at;
    update(weights);
    return now() - start;
}

static void finish(const run *self) {
    stw_loop_stop(self->loop);
    must(stw_loop_finish(self->loop));
}

/* A new run saves its initial state. */
static void initial_save(const char *argument) {
    run self = {.weights = new_model(number(argument) * MIB)};
    stw_loop_options options = options_for(STW_DEFAULT, STW_DEFAULT);
    self.loop = supervise(&self.weights, TENSORS, &options);
    double first = time_step(&self);
    wait_for_commit(0);
    wait_for_clean_up();
    report("stall", first - (time_step(&self) + time_step(&self)) / 2);
    finish(&self);
    free(self.weights.values);
}

enum { INTERVAL = 7 };
static size_t saved_tensors = TENSORS;

/* Takes INTERVAL steps. The stall is the extra time of the last step, which follows a save, over a
 * usual step. */
static void time_round(run *self, const copier *plain, bool marks_updates, int64_t round) {
    report("copy", time_copy(plain));
    time_step(self);
    double beside_write = time_step_beside_write(plain, marks_updates, time_step, self);
    for (int i = 0; i < INTERVAL - 5; i++) time_step(self);
    double usual = (time_step(self) + time_step(self)) / 2;
    report("beside_write", beside_write - usual);

    double start = now();
    report(round > 0 ? "stall" : "first_stall", time_step(self) - usual);
    if (round > 0) report("held", self->held_secs);
    wait_for_commit(1 + (round + 1) * INTERVAL);
    report("durable", now() - start);
    wait_for_clean_up();
}

/* In a resumed run, which makes no save at its start. */
static void time_saves(const char *argument, bool marks_updates, bool has_batches) {
    size_t mib = number(argument);
    run self = {.weights = new_model(mib * MIB)};
    self.weights.has_batches = has_batches;
    copier plain = new_copier(mib);
    time_copy(&plain);
    double before = peak_mib();
    stw_loop_options options = options_for(STW_DEFAULT, INTERVAL);
    options.marks_updates = marks_updates;
    self.loop = supervise(&self.weights, saved_tensors, &options);
    time_step(&self);
    finish(&self);

    options.last_step = INT32_MAX; /* which lets the stopped run go on */
    self.loop = supervise(&self.weights, saved_tensors, &options);
    time_step(&self);
    for (int64_t round = 0; round <= SAVE_ROUNDS; round++) {
        time_round(&self, &plain, marks_updates, round);
        if (!marks_updates) report("write", time_plain_write(mib));
    }
    report("extra_mib", peak_mib() - before - (double)mib);
    finish(&self);
    free_copier(&plain);
    free(self.weights.values);
}

static void saves(const char *argument) {
    time_saves(argument, false, false);
}

static void saves_of_one(const char *argument) {
    saved_tensors = 1;
    saves(argument);
}

static void marked_saves(const char *argument) {
    time_saves(argument, true, false);
}

static void marked_batch_saves(const char *argument) {
    time_saves(argument, true, true);
}

/* ---- Fine-tuning: a step reads 1 GiB, and changes the last 5% ---- */

enum { PARTS = 60, BASE_PARTS = 57 };

static double time_tuning_step(run *self) {
    size_t part = self->weights.count / PARTS;
    double start = now();
    stw_loop_next(self->loop, NULL);
    self->held_secs = now() - start;
    stw_loop_loss(self->loop, apply_to_batch(&self->weights));
    update(
        &(model){self->weights.values + BASE_PARTS * part, .count = (PARTS - BASE_PARTS) * part});
    return now() - start;
}

static void time_tuning_round(run *self, int64_t round) {
    double usual = 0;
    for (int i = 0; i < INTERVAL - 3; i++) time_tuning_step(self);
    for (int i = 0; i < 2; i++) usual += time_tuning_step(self) / 2;
    double before = written_mib();
    report("stall", time_tuning_step(self) - usual);
    report("held", self->held_secs);
    wait_for_commit((round + 1) * INTERVAL);
    wait_for_clean_up();
    report("written_mib", written_mib() - before);
}

/* The argument says whether the base is "frozen". */
static void tuning_saves(const char *argument) {
    run self = {.weights = new_model((size_t)1024 * MIB)};
    stw_loop_options options = options_for(STW_DEFAULT, INTERVAL);
    self.loop = supervise(&self.weights, PARTS, &options);
    for (int i = 0; i < BASE_PARTS && strcmp(argument, "frozen") == 0; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "weights/%d", i);
        stw_loop_freeze(self.loop, name);
    }
    time_tuning_step(&self);
    wait_for_commit(0);
    wait_for_clean_up();
    for (int64_t round = 0; round < SAVE_ROUNDS; round++) time_tuning_round(&self, round);
    finish(&self);
    free(self.weights.values);
}

/* ---- Restores, and whole runs ---- */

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
    restore_often(&self, saved_tensors, ROUNDS);
    free(self.values);
}

static void restores_of_one(const char *argument) {
    saved_tensors = 1;
    restores(argument);
}

/* With a save every so many seconds. */
static void time_whole_run(const char *argument, bool has_batches) {
    run self = {.weights = new_model((size_t)256 * MIB)};
    self.weights.has_batches = has_batches;
    stw_loop_options options = options_for(STW_DEFAULT, STW_DEFAULT);
    options.save_secs = (double)number(argument);
    self.loop = supervise(&self.weights, TENSORS, &options);
    report_whole_run(time_step, &self);
    finish(&self);
    free(self.weights.values);
}

static void whole_run(const char *argument) {
    time_whole_run(argument, false);
}

static void whole_batch_run(const char *argument) {
    time_whole_run(argument, true);
}

/* ---- Object storage. bench/storage.py gives the run directory as BENCH_LOGDIR. ---- */

static _Atomic double uploaded_at;

static void note_upload(void *user, stw_log_level level, const char *message) {
    (void)user;
    if (level != STW_LOG_INFO) (void)fprintf(stderr, "%s\n", message);
    if (strncmp(message, "uploaded ", strlen("uploaded ")) == 0) uploaded_at = now();
}

/* With 0 MiB, the model is tiny. */
static run start_stored(const char *argument, int64_t last_step) {
    run self = {.weights = new_model(number(argument) * MIB + TENSORS * sizeof(float))};
    stw_loop_options options = options_for(last_step, INT32_MAX);
    options.logdir = must_have(getenv("BENCH_LOGDIR"));
    stw_log_set_handler(note_upload, NULL);
    double start = now();
    self.loop = supervise(&self.weights, TENSORS, &options);
    bool has_step = stw_loop_next(self.loop, NULL);
    must(stw_status_clone(stw_loop_status(self.loop)));
    must_hold(has_step, "start");
    report("start", now() - start);
    return self;
}

/* Exits without finishing, as after a kill, so the store keeps the checkpoint that it had. */
static void stored_start(const char *argument) {
    start_stored(argument, INT32_MAX); /* which lets a stopped run go on */
    (void)fflush(stdout);
    _exit(0);
}

/* After the first save, makes one more for each line on standard input. */
static void stored_saves(const char *argument) {
    run self = start_stored(argument, STW_DEFAULT);
    bool is_remote = strstr(must_have(getenv("BENCH_LOGDIR")), "://") != NULL;
    const char *directory = is_remote ? "cache/*/run" : "run";
    for (int64_t step = 0;; step += 4) {
        wait_for_commit_in(directory, step);
        double committed_at = now();
        while (is_remote && uploaded_at == 0) usleep(1000);
        if (is_remote) report("upload", uploaded_at - committed_at);
        uploaded_at = 0;
        wait_for_clean_up();
        report("saved", (double)step);
        (void)fflush(stdout);
        if (getchar() == EOF) break;

        time_step(&self);
        double usual = (time_step(&self) + time_step(&self)) / 2;
        stw_loop_save(self.loop);
        report("stall", time_step(&self) - usual);
    }
    finish(&self);
    free(self.weights.values);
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

/* Makes as many checkpoints as the argument says. All are kept: as permanent checkpoints, or listed
 * in the state file. */
static void fill_with(const char *argument, bool are_listed) {
    model self = new_model(64);
    int count = (int)number(argument);
    report("secs", time_run(&self, count - 1, are_listed ? count : 0));
    free(self.values);
}

static void permanent_fill(const char *argument) {
    fill_with(argument, false);
}

static void listed_fill(const char *argument) {
    fill_with(argument, true);
}

static void plain_fill(const char *argument) {
    report("secs", time_plain_fill((int)number(argument)));
}

int main(int argc, char **argv) {
    static const job jobs[] = {
        {"steps", steps},
        {"scalars", scalars},
        {"fresh_copy", fresh_copy},
        {"initial_save", initial_save},
        {"saves", saves},
        {"saves_of_one", saves_of_one},
        {"restores_of_one", restores_of_one},
        {"permanent_fill", permanent_fill},
        {"plain_fill", plain_fill},
        {"listed_fill", listed_fill},
        {"marked_saves", marked_saves},
        {"marked_batch_saves", marked_batch_saves},
        {"tuning_saves", tuning_saves},
        {"restores", restores},
        {"whole_run", whole_run},
        {"whole_batch_run", whole_batch_run},
        {"stored_start", stored_start},
        {"stored_saves", stored_saves},
        {"much_state", much_state},
        {"many_tensors", many_tensors},
        {"many_hooks", many_hooks},
        {"many_checkpoints", many_checkpoints},
    };
    return run_job(jobs, sizeof jobs / sizeof *jobs, argc, argv);
}
