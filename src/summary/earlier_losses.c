/* Each launch of a run writes its own event file, with a START event before its first loss. Files
 * without one are from other writers, and are ignored.
 *
 * Two launches that resume from one checkpoint lack the same state, so they agree even if the
 * checkpoint is incomplete. The search therefore goes back past them, to the launch that wrote the
 * checkpoint. It stops early at a rewind, whose steps were given up on purpose.
 *
 * Files are bisected by step, and each reading has a budget, so the time is bounded. */
#include "summary/earlier_losses.h"

#include <math.h>
#include <string.h>

#include "base/fs.h"
#include "summary/reader.h"
#include "summary/writer.h"

enum {
    MOST_FILES = 16,
    SCAN_BYTES = 8 << 20,    /* for each file */
    PROBE_BYTES = 256 << 10, /* for each probe of the bisection */
    EVENT_OVERHEAD = 32,
};

/* ---- Reading within a budget ---- */

typedef struct {
    stw_event_reader *reader;
    int64_t budget;
    bool is_at_end; /* false if damage or the budget stopped the reading */
} cursor;

/* Returns NULL if there is no more to read. A graph is not charged to the budget, since a launch
 * logs only one. */
static const stw_event *next_event(cursor *self) {
    if (self->budget <= 0) return NULL;
    const stw_event *event;
    stw_status *status = stw_event_reader_next(self->reader, &event);
    self->is_at_end = status ? stw_event_reader_torn(self->reader) : !event;
    stw_status_free(status);
    if (event && event->kind != STW_EVENT_GRAPH && event->kind != STW_EVENT_META_GRAPH)
        self->budget -= (int64_t)event->payload.size + EVENT_OVERHEAD;
    return event;
}

static cursor cursor_at(stw_event_reader *reader, uint64_t offset, int64_t budget) {
    bool is_found = stw_event_reader_seek(reader, offset, PROBE_BYTES);
    return (cursor){reader, .budget = is_found ? budget : 0};
}

static const stw_summary_value *loss_in(const stw_event *event) {
    for (size_t i = 0; i < event->value_count; i++)
        if (event->values[i].kind == STW_VALUE_SCALAR && strcmp(event->values[i].tag, "loss") == 0)
            return &event->values[i];
    return NULL;
}

static const stw_event *next_loss(cursor from) {
    const stw_event *event;
    do event = next_event(&from);
    while (event && !loss_in(event));
    return event;
}

/* An offset shortly before the loss of `step`, or an earlier one if losses are scarce. */
static uint64_t bisect(stw_event_reader *reader, uint64_t size, int64_t step) {
    uint64_t low = 0, high = size;
    while (high - low > PROBE_BYTES) {
        uint64_t middle = low + (high - low) / 2;
        const stw_event *event = next_loss(cursor_at(reader, middle, PROBE_BYTES));
        *(event && event->step <= step ? &low : &high) = middle;
    }
    return low;
}

/* ---- One file ---- */

typedef struct {
    int64_t step; /* of the checkpoint */
    bool may_roll_back;
    bool is_over; /* older files cannot help */
    stw_earlier_losses *found;
} search;

typedef struct {
    stw_earlier_losses losses;
    bool has_started;
    bool has_loss;
    bool has_diverged;     /* later losses do not follow on from the checkpoint */
    bool is_excluded;      /* by stw_earlier_losses_exclude() */
    bool wrote_checkpoint; /* as far as its events tell */
} launch_file;

static void add_loss(launch_file *self, stw_logged_loss loss, int64_t checkpoint_step) {
    stw_earlier_losses *losses = &self->losses;
    bool is_before = loss.step <= checkpoint_step;
    self->has_loss = true;
    self->wrote_checkpoint |= is_before;
    if (self->has_diverged || losses->count - losses->before == STW_MOST_LOSSES_AFTER) return;
    if (losses->count > 0 && loss.step <= losses->items[losses->count - 1].step) return;
    if (is_before && losses->before == STW_MOST_LOSSES_BEFORE) {
        losses->count = --losses->before;
        memmove(losses->items, losses->items + 1, losses->count * sizeof *losses->items);
    }
    losses->items[losses->count++] = loss;
    losses->before += is_before;
}

/* Handles a START event. A second START in a file is a rollback. After a rollback to the
 * checkpoint, no losses count: the first attempt went wrong, and `on_rollback` may have changed the
 * second. */
static void restart(launch_file *self, int64_t restored_step, int64_t checkpoint_step) {
    bool is_rollback = self->has_started;
    self->has_started = true;
    self->wrote_checkpoint |= restored_step < checkpoint_step;
    self->has_diverged =
        restored_step > checkpoint_step || (restored_step == checkpoint_step && is_rollback);
    if (restored_step > checkpoint_step) return;
    self->losses.count = self->losses.before = 0;
    self->losses.is_of_resume = restored_step == checkpoint_step && checkpoint_step > 0;
}

static void take_event(launch_file *self, const stw_event *event, int64_t checkpoint_step) {
    const stw_summary_value *loss = loss_in(event);
    if (loss) add_loss(self, (stw_logged_loss){event->step, (float)loss->scalar}, checkpoint_step);
    if (event->session_log == STW_SESSION_START && event->step > 0)
        restart(self, event->step - 1, checkpoint_step);
    if (event->session_log == STW_SESSION_CHECKPOINT && event->step == checkpoint_step)
        self->wrote_checkpoint = true;
    if (event->session_log == STW_SESSION_STOP && event->step == checkpoint_step + 1)
        self->is_excluded = true;
}

static void search_launch(search *self, stw_event_reader *reader, uint64_t size, int64_t start) {
    uint64_t offset = bisect(reader, size, self->step - STW_MOST_LOSSES_BEFORE);
    launch_file file = {.has_started = offset > 0};
    cursor at = cursor_at(reader, offset, SCAN_BYTES);
    for (const stw_event *event; (event = next_event(&at));) take_event(&file, event, self->step);

    bool is_ambiguous = self->may_roll_back && !at.is_at_end;
    bool may_be_rewind = !file.has_loss && start <= self->step + 1;
    bool has_later_losses = file.losses.count > file.losses.before;
    if (has_later_losses && !is_ambiguous && !file.is_excluded) *self->found = file.losses;
    self->is_over = file.wrote_checkpoint || may_be_rewind || is_ambiguous || self->step == 0;
}

/* Skips a file without a START event. But such a file ends the search if it may belong to the
 * launch that wrote the checkpoint: if it is damaged, or if it is empty and the checkpoint is of
 * step 0. A new run that is killed early leaves an empty file, and older files are then from
 * another run in the same directory. */
static void search_file(search *self, stw_event_reader *reader, uint64_t size) {
    cursor at = {reader, .budget = SCAN_BYTES};
    bool has_values = false;
    const stw_event *event;
    while ((event = next_event(&at)) && event->session_log != STW_SESSION_START && !loss_in(event))
        has_values |= event->value_count > 0;
    if (event && event->session_log == STW_SESSION_START)
        search_launch(self, reader, size, event->step);
    else if (!event)
        self->is_over = at.budget > 0 && (!at.is_at_end || (self->step == 0 && !has_values));
}

/* ---- The directory ---- */

/* Returns NULL if the file cannot be read. */
static stw_event_reader *open_file(const char *directory, const char *name, uint64_t *out_size) {
    stw_path path;
    struct stat about = {0};
    stw_event_reader *reader = NULL;
    stw_status *status = stw_path_format(&path, "%s/%s", directory, name);
    if (!status) status = stw_fs_stat(path.text, &about);
    stw_status_free(status ? status : stw_event_reader_open(path.text, &reader));
    *out_size = (uint64_t)about.st_size;
    return reader;
}

static void search_files(search *self, stw_event_writer *writer, const stw_names *names) {
    for (size_t i = names->count, left = MOST_FILES; i-- > 0 && left > 0 && !self->is_over;) {
        const char *name = names->items[i];
        if (!stw_is_event_file(name) || stw_event_writer_has_file(writer, name)) continue;
        uint64_t size;
        stw_event_reader *reader = open_file(stw_event_writer_directory(writer), name, &size);
        if (!reader) return;
        search_file(self, reader, size);
        stw_event_reader_destroy(reader);
        left--;
    }
}

static double initial_loss(const char *directory, const stw_names *names) {
    double loss = NAN;
    for (size_t i = 0, left = MOST_FILES; i < names->count && left > 0 && isnan(loss); i++) {
        if (!stw_is_event_file(names->items[i])) continue;
        stw_event_reader *reader = open_file(directory, names->items[i], &(uint64_t){0});
        const stw_event *event = reader ? next_loss((cursor){reader, .budget = PROBE_BYTES}) : NULL;
        if (event) loss = loss_in(event)->scalar;
        stw_event_reader_destroy(reader);
        left--;
    }
    return loss;
}

void stw_earlier_losses_read(stw_event_writer *writer, int64_t checkpoint_step, bool may_roll_back,
                             stw_earlier_losses *out) {
    *out = (stw_earlier_losses){0};
    const char *directory = stw_event_writer_directory(writer);
    stw_names names = {0};
    stw_status *status = stw_fs_list(directory, &names);
    if (!status)
        search_files(&(search){checkpoint_step, may_roll_back, .found = out}, writer, &names);
    if (out->count > 0) out->initial = initial_loss(directory, &names);
    stw_status_free(status);
    stw_names_free(&names);
}

void stw_earlier_losses_exclude(stw_event_writer *writer, int64_t checkpoint_step) {
    stw_status_free(
        stw_event_writer_session_log(writer, STW_SESSION_STOP, NULL, checkpoint_step + 1));
}
