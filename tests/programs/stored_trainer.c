/* A trainer in integers, in which any state from another step changes the result. It has a frozen
 * buffer and a best metric, and logs enough to fill a segment of its event file in 64 steps.
 *
 * Usage: stored_trainer RUN LAST_STEP [WORD...]
 *   keep=N    How many checkpoints, by default 2.
 *   pause=N   Waits for a line on standard input in that step. It may be repeated.
 *   bare      Saves one small buffer after each step, and logs only the loss. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <steward/steward.h>

enum { COUNT = 1 << 15, PASSES = 30, SAVE_STEPS = 10, RANK_STEPS = 20 };

static char **words;
static uint64_t weights[COUNT], base[COUNT];

static bool has(const char *word) {
    for (char **each = words; *each; each++)
        if (strcmp(*each, word) == 0) return true;
    return false;
}

static int keep(void) {
    for (char **each = words; *each; each++)
        if (strncmp(*each, "keep=", 5) == 0) return (int)strtol(*each + 5, NULL, 10);
    return 2;
}

static void pause_if_asked(int64_t step) {
    char line[32];
    (void)snprintf(line, sizeof line, "pause=%d", (int)step);
    if (!has(line)) return;
    (void)fprintf(stderr, "paused in step %d\n", (int)step);
    if (!fgets(line, sizeof line, stdin)) exit(2);
}

static uint64_t mix(uint64_t bits) {
    return (bits ^ (bits >> 29)) * 0x9e3779b97f4a7c15 + 1;
}

/* So a resume has the base only from the checkpoint. */
static stw_status *make_base(void *user, int64_t step, bool is_new_run) {
    (void)user, (void)step;
    for (size_t i = 0; is_new_run && i < COUNT; i++) base[i] = mix(i);
    return NULL;
}

static void train(int64_t step, size_t count) {
    for (int pass = 0; pass < PASSES; pass++)
        for (size_t i = 0; i < count; i++)
            weights[i] = mix(weights[i] + weights[(i + 1) % count] + base[i] + (uint64_t)step);
}

static void log_more(stw_loop *loop, int64_t done) {
    static char note[4096];
    memset(note, 'a' + (int)(done % 26), sizeof note - 1);
    stw_loop_text(loop, "note", note);
    if (done % RANK_STEPS != 0) return;
    stw_loop_histogram(loop, "bytes", STW_UINT8, weights, 100);
    stw_loop_scalar(loop, "error", (double)(weights[1] >> 44));
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    words = argv + 3;
    bool is_bare = has("bare");
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.logdir = argv[1];
    options.last_step = strtoll(argv[2], NULL, 10);
    options.save_steps = is_bare ? 1 : SAVE_STEPS;
    options.keep = keep();
    options.best_metric = is_bare ? NULL : "error";

    int64_t count = is_bare ? 8 : COUNT;
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track(loop, "weights", STW_INT64, weights, 1, &count);
    if (!is_bare) {
        stw_loop_track(loop, "base", STW_INT64, base, 1, &count);
        stw_loop_freeze(loop, "base");
        stw_loop_on_restore(loop, make_base, NULL);
    }
    for (int64_t step; stw_loop_next(loop, &step);) {
        pause_if_asked(step);
        train(step, (size_t)count);
        stw_loop_loss(loop, (double)(weights[0] >> 44));
        if (!is_bare) log_more(loop, step + 1);
    }
    return stw_exit_status(stw_loop_finish(loop));
}
