/* Sums in another order, as on a GPU, change the last bits, and training then amplifies that step
 * by step. State that the checkpoint lacks makes the loss jump instead: at once, or when that state
 * is first used. So only a tiny difference is called rounding, and only a jump is warned of. What
 * lies between is shown with both explanations. The constants come from trials on small models. */
#include "lifecycle/replay.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <steward/log.h>

#include "base/clock.h"
#include "base/memory.h"

/* ---- The rule, which docs/durability.md gives in words ---- */

enum {
    FIRST_STEPS = 3,   /* in which rounding has had no time to grow */
    MOST_GROWTH = 30,  /* of rounding, over the largest difference so far */
    LONGEST_GAP = 10,  /* in steps between two losses, in which rounding cannot grow unseen */
    ENOUGH_STEPS = 10, /* past the checkpoint, for lost optimizer state to show in the loss */
};

/* As shares of the loss's size. */
static const double rounding_share = 2e-5;
static const double most_sudden_share = 0.05; /* that amplified rounding may jump to */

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

/* The scale against which a difference is judged. A loss that oscillates around 0 has the scale of
 * its oscillation. A loss that has fallen to 0 keeps the rounding errors of its terms, whose scale
 * the run's initial loss gives. */
static double size_of(const stw_replay *self, float loss) {
    double of_terms = 0.01 * fmin(fabs(self->earlier.initial), 1);
    return fmax(fmax(fabsf(loss), self->variation), of_terms);
}

/* The largest difference that training may have amplified rounding to, `steps` past the
 * checkpoint. */
static double grown_noise(const stw_replay *self, int64_t steps, double size) {
    double at_first = fmax(fmin(0.2 * self->variation, 2e-3 * size), 3e-4 * size);
    double growth = fmax((double)steps / FIRST_STEPS, 1);
    return at_first * growth * growth;
}

/* The first loss comes before any update, so lost optimizer state first shows in the second. If
 * the first was identical, one update cannot have amplified rounding much. */
static bool is_jump(const stw_replay *self, int64_t step, double difference, double size) {
    int64_t steps = step - self->checkpoint_step;
    if (steps == 2 && self->compared == 1 && self->largest_difference == 0) return true;
    if (steps > FIRST_STEPS && difference <= MOST_GROWTH * self->largest_difference) return false;
    if (difference > grown_noise(self, steps, size)) return true;
    return difference > most_sudden_share * size && step - self->compared_step <= LONGEST_GAP;
}

typedef enum { ROUNDING, UNCLEAR, JUMP } finding;

static finding classify(const stw_replay *self, stw_logged_loss earlier, double difference) {
    if (!isfinite(difference)) return JUMP;
    double size = size_of(self, earlier.value);
    if (difference <= rounding_share * size) return ROUNDING;
    if (difference <= resolution_of(earlier.value, self->loss)) return UNCLEAR;
    return is_jump(self, earlier.step, difference, size) ? JUMP : UNCLEAR;
}

/* ---- The report ---- */

static void report_difference(finding found, stw_loss_pair pair) {
    const char *meaning =
        found == JUMP
            ? "Unless the program or its data changed, some state is not saved, such as a "
              "generator, the data position or the optimizer's"
            : "If the program is deterministic, some state is not saved. If not, as on a GPU, "
              "training may have amplified rounding";
    stw_log(found == JUMP ? STW_LOG_WARNING : STW_LOG_INFO,
            "the resume differs: the loss of step %" PRId64 " was %.9g and is now %.9g. %s; "
            "`steward check -- COMMAND` finds the cause",
            pair.step, pair.earlier, pair.now, meaning);
}

/* Two resumes from one checkpoint lack the same state, so their agreement is not called exact. */
static const char *agreement_of(const stw_replay *self) {
    if (self->largest_difference == 0)
        return self->earlier.is_of_resume ? "exactly repeats the one before" : "is exact";
    return self->earlier.is_of_resume ? "matches the one before but for rounding"
                                      : "matches but for rounding";
}

static void report_agreement(const stw_replay *self) {
    int64_t steps = self->compared_step - self->checkpoint_step;
    bool is_enough = steps >= ENOUGH_STEPS;
    char closeness[32] = "identical";
    if (self->largest_difference > 0)
        (void)snprintf(closeness, sizeof closeness, "within %.2g", self->largest_difference);
    stw_log(STW_LOG_INFO,
            "the resume %s: the loss is %s at %zu logged step%s, up to %" PRId64
            " past the checkpoint%s",
            is_enough ? agreement_of(self) : "cannot be judged", closeness, self->compared,
            self->compared == 1 ? "" : "s", steps,
            is_enough ? ""
                      : ". That is too little to tell whether all state was saved; "
                        "`steward check -- COMMAND` finds out");
}

/* ---- Comparing ---- */

static stw_logged_loss expected(const stw_replay *self) {
    return self->earlier.items[self->next];
}

static double distance_of(stw_loss_pair pair) {
    return fabs((double)pair.now - pair.earlier);
}

/* Two losses that are both NaN or infinite are no evidence. An unclear difference waits for the
 * end, since a jump may still follow. */
static void judge(stw_replay *self) {
    stw_logged_loss earlier = expected(self);
    if (!isfinite(earlier.value) && !isfinite(self->loss)) return;
    stw_loss_pair pair = {earlier.step, earlier.value, self->loss};
    double difference = distance_of(pair);
    finding found = classify(self, earlier, difference);
    if (found == JUMP) report_difference(found, pair);
    if (found == UNCLEAR && difference > distance_of(self->unclear)) self->unclear = pair;
    self->is_on = found != JUMP;
    self->compared_step = earlier.step;
    self->largest_difference = fmax(self->largest_difference, difference);
    self->compared++;
}

static void conclude(stw_replay *self) {
    if (self->is_on && distance_of(self->unclear) > 0)
        report_difference(UNCLEAR, self->unclear);
    else if (self->is_on && self->compared > 0)
        report_agreement(self);
    self->is_on = false;
}

static void move_on(stw_replay *self) {
    if (self->has_loss) judge(self);
    self->has_loss = false;
    if (++self->next == self->earlier.count) conclude(self);
}

void stw_replay_begin(stw_replay *self, int64_t checkpoint_step, bool may_roll_back) {
    if (!self->writer || !self->is_resume) return;
    self->has_begun = true;
    self->checkpoint_step = self->compared_step = checkpoint_step;
    if (self->is_skipped) {
        stw_earlier_losses_exclude(self->writer, checkpoint_step);
        return;
    }
    stw_earlier_losses_read(self->writer, checkpoint_step, may_roll_back, &self->earlier);
    self->is_on = self->earlier.count > 0;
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
    float earlier = expected(self).value, now = (float)loss; /* events hold float32 */
    if (!self->has_loss || fabsf(now - earlier) < fabsf(self->loss - earlier)) self->loss = now;
    self->has_loss = true;
    if (now == earlier) move_on(self);
}

void stw_replay_end(stw_replay *self) {
    if (self->is_on && self->has_loss) judge(self);
    conclude(self);
}

void stw_replay_skip(stw_replay *self) {
    if (self->has_begun && !self->is_skipped)
        stw_earlier_losses_exclude(self->writer, self->checkpoint_step);
    self->is_skipped = true;
    self->is_on = false;
}

stw_due stw_replay_next_due(const stw_replay *self) {
    return self->is_on ? (stw_due){expected(self).step, STW_FOREVER} : STW_DUE_NEVER;
}
