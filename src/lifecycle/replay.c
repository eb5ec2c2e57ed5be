/* Sums in another order, as on a GPU, change the last bits, and training then amplifies that step
 * by step. State that the checkpoint lacks makes the loss jump instead: at once, or when that state
 * is first used. So a difference is real if it is both too large for rounding this soon after the
 * checkpoint, and far above all before it. The constants come from experiments on small models. */
#include "lifecycle/replay.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <steward/log.h>

#include "base/clock.h"
#include "base/memory.h"

/* ---- The rule, which docs/durability.md gives in words ---- */

enum {
    FIRST_STEPS = 3,  /* in which rounding has had no time to grow */
    MOST_GROWTH = 30, /* of rounding, over the largest difference so far */
    LONGEST_GAP = 10, /* between two losses, in which it cannot have grown unseen */
};
static const double most_sudden_share = 0.05; /* of the loss, that rounding may jump to */

static int compare_numbers(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* The median change from one loss to the next, around the checkpoint. */
static double variation_of(const stw_earlier_losses *earlier) {
    double changes[2 * STW_MOST_LOSSES_BEFORE];
    size_t count = 0;
    for (size_t i = 1; i < earlier->count && count < STW_COUNT(changes); i++) {
        double change = fabs((double)earlier->items[i].value - earlier->items[i - 1].value);
        if (isfinite(change)) changes[count++] = change;
    }
    qsort(changes, count, sizeof *changes, compare_numbers);
    return count > 0 ? changes[count / 2] : NAN; /* which fmin() and fmax() ignore */
}

/* One unit in the last place of a loss that is computed in bfloat16 or float16, and otherwise 0. */
static double resolution_of(float a, float b) {
    uint32_t bits[2];
    memcpy(bits, (float[]){a, b}, sizeof bits);
    uint32_t used = bits[0] | bits[1];
    float epsilon = (used & 0xFFFF) == 0 ? 0x1p-7F : (used & 0x1FFF) == 0 ? 0x1p-10F : 0;
    return epsilon * fmaxf(fabsf(a), fabsf(b));
}

/* What rounding explains at any step. Near 0, a loss is left with the rounding errors of its terms,
 * whose size the run's initial loss gives. */
static double noise_floor(const stw_replay *self, float earlier) {
    double of_terms = 2 * FLT_EPSILON * fmin(fabs(self->earlier.initial), 1);
    return fmax(of_terms, resolution_of(earlier, self->loss));
}

/* What it may have grown to by this step. `size` is that of the loss. */
static double grown_noise(const stw_replay *self, int64_t step, double size) {
    double at_first = fmax(fmin(0.2 * self->variation, 2e-3 * size), 3e-4 * size);
    double growth = fmax((double)(step - self->checkpoint_step) / FIRST_STEPS, 1);
    return at_first * growth * growth;
}

typedef enum { ROUNDING, UNCLEAR, REAL } finding;

/* A loss that swings through 0 is as large as its swings. */
static finding classify(const stw_replay *self, stw_logged_loss earlier, double difference) {
    if (!isfinite(difference)) return REAL;
    if (difference <= noise_floor(self, earlier.value)) return ROUNDING;
    bool is_late = earlier.step - self->checkpoint_step > FIRST_STEPS;
    if (is_late && difference <= MOST_GROWTH * self->largest_difference) return ROUNDING;
    double size = fmax(fabsf(earlier.value), self->variation);
    if (difference > grown_noise(self, earlier.step, size)) return REAL;
    if (difference <= most_sudden_share * size) return ROUNDING;
    return earlier.step - self->compared_step > LONGEST_GAP ? UNCLEAR : REAL;
}

/* ---- The verdict ---- */

static void report_difference(finding found, stw_logged_loss earlier, float loss) {
    const char *meaning =
        found == REAL
            ? "Unless the program or its data changed, some state is not saved, such as a "
              "generator, the data position or the optimizer's"
            : "Losses are logged too seldom to tell that from rounding";
    stw_log(found == REAL ? STW_LOG_WARNING : STW_LOG_INFO,
            "the resume differs: the loss of step %" PRId64 " was %.9g and is now %.9g. %s; "
            "`steward check -- COMMAND` finds the cause",
            earlier.step, earlier.value, loss, meaning);
}

/* To agree with another resume is less than to agree with a run that went straight on. */
static void report_agreement(const stw_replay *self) {
    bool is_of_resume = self->earlier.is_of_resume;
    const char *plural = self->compared == 1 ? "" : "s";
    if (self->largest_difference == 0)
        stw_log(STW_LOG_INFO, "the resume %s: the loss is identical over %zu replayed step%s",
                is_of_resume ? "exactly repeats the one before" : "is exact", self->compared,
                plural);
    else
        stw_log(STW_LOG_INFO,
                "the resume matches%s but for rounding: the loss is within %.2g over %zu replayed "
                "step%s",
                is_of_resume ? " the one before" : "", self->largest_difference, self->compared,
                plural);
}

/* ---- Comparing ---- */

static stw_logged_loss expected(const stw_replay *self) {
    return self->earlier.items[self->next];
}

/* A loss that is not finite says nothing by being so again. */
static void judge(stw_replay *self) {
    stw_logged_loss earlier = expected(self);
    if (!isfinite(earlier.value) && !isfinite(self->loss)) return;
    double difference = fabs((double)self->loss - earlier.value);
    finding found = classify(self, earlier, difference);
    if (found != ROUNDING) report_difference(found, earlier, self->loss);
    self->is_on = found == ROUNDING;
    self->compared_step = earlier.step;
    self->largest_difference = fmax(self->largest_difference, difference);
    self->compared++;
}

static void conclude(stw_replay *self) {
    if (self->is_on && self->compared > 0) report_agreement(self);
    self->is_on = false;
}

static void move_on(stw_replay *self) {
    if (self->has_loss) judge(self);
    self->has_loss = false;
    if (++self->next == self->earlier.count) conclude(self);
}

void stw_replay_begin(stw_replay *self, int64_t checkpoint_step, bool may_roll_back) {
    if (!self->writer || !self->is_resume || self->is_skipped) return;
    stw_earlier_losses_read(self->writer, checkpoint_step, may_roll_back, &self->earlier);
    self->is_on = self->earlier.count > 0;
    self->checkpoint_step = self->compared_step = checkpoint_step;
    self->next = self->earlier.before;
    self->variation = variation_of(&self->earlier);
}

void stw_replay_reach(stw_replay *self, int64_t step) {
    while (self->is_on && expected(self).step < step) move_on(self);
}

/* A step may report several losses, of which any one was logged. So the closest counts. */
void stw_replay_take(stw_replay *self, int64_t step, double loss) {
    stw_replay_reach(self, step);
    if (!self->is_on || step != expected(self).step) return;
    float earlier = expected(self).value, now = (float)loss; /* as in an event */
    if (!self->has_loss || fabsf(now - earlier) < fabsf(self->loss - earlier)) self->loss = now;
    self->has_loss = true;
    if (now == earlier) move_on(self);
}

void stw_replay_end(stw_replay *self) {
    if (self->is_on && self->has_loss) judge(self);
    conclude(self);
}

void stw_replay_skip(stw_replay *self) {
    self->is_skipped = true;
    self->is_on = false;
}

stw_due stw_replay_next_due(const stw_replay *self) {
    return self->is_on ? (stw_due){expected(self).step, STW_FOREVER} : STW_DUE_NEVER;
}
