/* Cuts the power, kills the program and fails a call at every file operation of a save or a
 * restore. After the next start the directory must be exactly as it was before the operation or as
 * it is after it, and only the latter once the program has been told so. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <steward/event_reader.h>
#include <steward/event_writer.h>
#include <steward/log.h>

#include "base/fs.h"
#include "base/log.h"
#include "checkpoint/catalog.h"
#include "checkpoint/files.h"
#include "checkpoint/run_directory.h"
#include "support/disk.h"
#include "support/events.h"
#include "support/test.h"

#define RUN "/runs/a"

/* A save writes its version into the weights, the tracked state, the meta graph and the events. */
typedef struct {
    const char *name;
    double score; /* lower is better; 0 for none */
    bool is_unlisted;
    bool amends; /* the save before, which keeps its version */
} planned_save;

typedef struct {
    planned_save saves[4]; /* versions 1 and up. The last is under test, unless there is damage. */
    int keep;
    bool has_no_links;
    const char *cut_short; /* with either of these, a restore is under test */
    const char *deleted;
    int64_t before_step; /* or with this, for a rollback that goes further back */
    int64_t rewind_to;   /* or with this, a rewind */
    size_t room_for;     /* checkpoints; the save then lets one go first, and may end there */
    const char *before;
    const char *between;
    const char *after;
} scenario;

static bool is_restore(const scenario *plan) {
    return plan->cut_short || plan->deleted || plan->before_step;
}

enum { EITHER, AFTER }; /* a disk's promise */

/* ---- The program ---- */

typedef struct {
    int64_t version;
    stw_event_writer *events;
} model;

static size_t first_sync, sync_count; /* of the latest save itself, among the disk's */

/* It syncs nothing, as TensorFlow's save op does not. */
static stw_status *write_bundle(void *user, const char *prefix) {
    stw_tensor *weights;
    assert_ok(stw_tensor_wrap(STW_INT64, 0, NULL, &((model *)user)->version, NULL, NULL, &weights));
    stw_bundle_writer *writer;
    stw_status *status = stw_bundle_writer_create(prefix, &writer);
    if (!status)
        status = stw_bundle_writer_finish(writer, stw_bundle_writer_add(writer, "w", weights));
    stw_tensor_destroy(weights);
    return status;
}

static stw_status *commit(stw_run_directory *directory, const scenario *plan, model *self) {
    const planned_save *planned = &plan->saves[self->version - 1];
    stw_state *tracked;
    stw_capture capture = {.save_op = write_bundle, .user = self};
    stw_event_logs events = STW_EVENT_LOGS_INIT;
    assert_ok(stw_state_create(&tracked));
    assert_ok(stw_state_track_in_note(tracked, "version", &self->version, sizeof(int64_t), false));
    assert_ok(stw_capture_note(&capture, tracked));
    assert_ok(stw_buffer_append(&capture.meta_graph, &self->version, sizeof(int64_t)));
    assert_ok(stw_event_logs_include(&events, self->events));
    const stw_save save = {
        .capture = planned->amends ? NULL : &capture,
        .name = planned->name,
        .step = stw_checkpoint_name_step(planned->name),
        .metric_value = planned->score > 0 ? planned->score : NAN,
        .state_file = planned->is_unlisted ? NULL : STW_STATE_FILE,
        .retention = {.keep = plan->keep,
                      .best_metric = "loss",
                      .keep_best = 1,
                      .may_make_room = true},
        .events = &events,
    };
    stw_status *status = stw_event_writer_scalar(self->events, "v", 0, self->version);
    first_sync = disk_syncs()->count;
    if (!status) status = stw_run_directory_save(directory, &save);
    sync_count = disk_syncs()->count - first_sync;
    if (!status) disk_promise(AFTER);
    free(events.logs.items);
    stw_capture_free(&capture);
    stw_state_release(tracked);
    return status;
}

static stw_status *open_run(stw_run_directory **out) {
    STW_TRY(stw_fs_make_directories(RUN));
    return stw_run_directory_open(RUN, out);
}

/* Gives the result of the save itself, whatever becomes of the closing. */
static stw_status *save(const scenario *plan, int version) {
    stw_event_writer_options options = STW_EVENT_WRITER_OPTIONS_INIT;
    options.flush_secs = 1e6;
    model self = {version, NULL};
    stw_run_directory *directory;
    STW_TRY(open_run(&directory));
    stw_status *status = stw_event_writer_create(RUN, &options, &self.events);
    if (!status) status = stw_event_writer_session_log(self.events, STW_SESSION_START, NULL, 0);
    if (!status) status = stw_event_writer_sync(self.events); /* as in the middle of a run */
    if (!status) status = commit(directory, plan, &self);
    stw_status_free(stw_event_writer_finish(self.events));
    stw_run_directory_close(directory);
    return status;
}

static stw_status *load(void *version, const stw_checkpoint *checkpoint) {
    return stw_bundle_read_into(checkpoint->bundle, "w", version, sizeof(int64_t));
}

static stw_status *start(const scenario *plan, int64_t *out_version) {
    stw_run_directory *directory;
    STW_TRY(open_run(&directory));
    stw_status *status = stw_run_directory_restore(
        directory, (stw_search){load, out_version, .before_step = plan->before_step},
        &(bool){false});
    stw_run_directory_close(directory);
    return status;
}

/* ---- Describing a directory ---- */

static bool holds(stw_bytes bytes, int64_t version) {
    return bytes.size == sizeof version && memcmp(bytes.data, &version, sizeof version) == 0;
}

/* Its version if all of its parts agree on that, and otherwise -1. */
static int version_of(const char *name) {
    stw_checkpoint checkpoint;
    stw_buffer meta = {0};
    stw_path path;
    int64_t version = 0;
    stw_status *status = stw_checkpoint_open_in(RUN, name, &checkpoint);
    assert_ok(stw_path_format(&path, "%s.meta", checkpoint.prefix.text));
    if (!status) status = load(&version, &checkpoint);
    if (!status) status = stw_fs_read(path.text, SIZE_MAX, &meta);
    const ProtobufCBinaryData *extra = status ? NULL : &checkpoint.note->state[0]->value;
    bool agrees = extra && holds((stw_bytes){(char *)extra->data, extra->len}, version) &&
                  holds((stw_bytes){(char *)meta.items, meta.count}, version);
    stw_status_free(status);
    stw_buffer_free(&meta);
    stw_checkpoint_close(&checkpoint);
    return agrees ? (int)version : -1;
}

/* Whole checkpoints read "name=version", and any other file appears by name. */
static void describe_files(stw_line *out) {
    stw_names files = {0};
    assert_ok(stw_fs_list(RUN, &files));
    for (size_t i = 0; i < files.count; i++) {
        char *file = files.items[i];
        size_t length = stw_checkpoint_name_length(file);
        if (stw_is_event_file(file) || strcmp(file, STW_STATE_FILE) == 0) continue;
        if (length && i + 2 < files.count && strncmp(file, files.items[i + 2], length + 1) == 0) {
            file[length] = '\0';
            stw_line_append(out, " %s=%d", file, version_of(file));
            i += 2;
        } else if (strncmp(file, "damaged", strlen("damaged")) == 0 ||
                   strncmp(file, "abandoned", strlen("abandoned")) == 0) {
            stw_line_append(out, " %s(%s)", file, files_in(text(RUN "/%s", file)));
        } else {
            stw_line_append(out, " %s", file);
        }
    }
    stw_names_free(&files);
}

/* Such as "resumes 2; lists c-1 c-2; has c-1=1 c-2=2". */
static void describe(int64_t version, stw_line *out) {
    stw_names listed = {0};
    stw_line_append(out, "resumes %d; lists", (int)version);
    stw_status_free(stw_state_file_read(RUN, STW_STATE_FILE, &listed));
    for (size_t i = 0; i < listed.count; i++) stw_line_append(out, " %s", listed.items[i]);
    stw_names_free(&listed);
    stw_line_append(out, "; has");
    describe_files(out);
    if (version > 0 && !strstr(event_tags_in(RUN), text("v@%d", (int)version)))
        stw_line_append(out, "; lacks its events");
}

/* TensorFlow and other readers repair nothing, so no index or state file may point at a gap. */
static bool suits_readers(void) {
    stw_catalog catalog;
    assert_ok(stw_catalog_read(RUN, false, &catalog));
    bool suits = !catalog.state_error || stw_status_code(catalog.state_error) == STW_NOT_FOUND;
    for (size_t i = 0; i < catalog.listed || i == 0; i++)
        suits &= i == catalog.names.count || version_of(catalog.names.items[i]) > 0;
    stw_catalog_free(&catalog);
    return suits;
}

/* ---- The search ---- */

typedef struct {
    const scenario *plan;
    int bits;        /* how many unsynced changes to try in all of their combinations */
    int more_cuts;   /* during the recovery from this one */
    size_t *starts;  /* counted */
    stw_line *wrong; /* the first outcome that the scenario does not allow */
} search;

static bool survives(search self, disk_history *history);

/* Starts the program on what a failure has left. */
static bool recovers(void *user, disk *left) { /* NOLINT(misc-no-recursion) */
    search self = *(search *)user;
    disk_history history = {0};
    disk_mount(left, (disk_faults){0}, self.more_cuts-- > 0 ? &history : NULL);
    ++*self.starts;
    int64_t version = 0;
    stw_line outcome = {0};
    if (!is_restore(self.plan) && !suits_readers()) stw_line_append(&outcome, "fails readers; ");
    stw_status *status = start(self.plan, &version);
    if (status)
        stw_line_append(&outcome, "%s", stw_status_message(status));
    else
        describe(version, &outcome);
    stw_status_free(status);

    bool is_after = strcmp(outcome.text, self.plan->after) == 0;
    bool is_between = self.plan->between && strcmp(outcome.text, self.plan->between) == 0;
    if (!is_after &&
        (left->promise == AFTER || (strcmp(outcome.text, self.plan->before) != 0 && !is_between))) {
        free(history.items);
        *self.wrong = outcome;
        return false;
    }
    /* A run does not save again what it has resumed from, so that has to last too. */
    if (is_after && !self.plan->saves[1].is_unlisted) disk_promise(AFTER);
    self.bits = 3;
    return survives(self, &history);
}

/* Takes the history, and tries a power cut and a kill at each moment of it. */
static bool survives(search self, disk_history *history) { /* NOLINT(misc-no-recursion) */
    bool holds_up = true;
    for (size_t i = 0; holds_up && i < history->count; i++)
        holds_up = disk_each_power_cut(&history->items[i], self.bits, recovers, &self) &&
                   (self.more_cuts == 0 || recovers(&self, &history->items[i]));
    free(history->items);
    return holds_up;
}

static int last_version(const scenario *plan) {
    int count = 0;
    while (count < (int)STW_COUNT(plan->saves) && plan->saves[count].name) count++;
    return count;
}

static void ignore_message(void *user, stw_log_level level, const char *message) {
    (void)user, (void)level, (void)message;
}

static disk set_the_scene(const scenario *plan) {
    stw_log_set_handler(ignore_message, NULL);
    disk_forget_power_cuts();
    disk scene = disk_empty();
    scene.has_no_links = plan->has_no_links;
    disk_mount(&scene, (disk_faults){0}, NULL);
    for (int version = 1; version < last_version(plan) + (is_restore(plan) || plan->rewind_to);
         version++)
        assert_ok(save(plan, version));
    if (plan->cut_short) assert_ok(stw_fs_replace_file(plan->cut_short, "x", 1));
    if (plan->deleted) assert_ok(stw_fs_remove(plan->deleted));
    if (is_restore(plan)) assert_ok(stw_fs_sync(RUN));
    scene.room_for = plan->room_for;
    scene.promise = is_restore(plan) ? AFTER : EITHER;
    return scene;
}

static stw_status *act(const scenario *plan) {
    if (plan->rewind_to) {
        STW_TRY(stw_run_rewind(RUN, plan->rewind_to, NULL));
        disk_promise(AFTER);
        return NULL;
    }
    return is_restore(plan) ? start(plan, &(int64_t){0}) : save(plan, last_version(plan));
}

static void check_power_cuts(const scenario *plan) {
    disk scene = set_the_scene(plan);
    disk_history history = {0};
    disk_mount(&scene, (disk_faults){0}, &history);
    assert_ok(act(plan));
    size_t starts = 0;
    stw_line wrong = {0};
    if (!survives((search){plan, 14, 1, &starts, &wrong}, &history)) fail_msg("%s", wrong.text);
    print_message("%zu starts after a power cut or a kill\n", starts);
}

/* After the error the power fails, or the program starts again, or it tries once more. Returns
 * false if the operation ended before the failing call. */
static bool check_error(const search *self, disk scene, disk_faults faults) {
    disk_mount(&scene, faults, NULL);
    stw_status *status = act(self->plan);
    bool was_reached = disk_calls() >= faults.failing_call;
    disk_mount(&scene, (disk_faults){0}, NULL);
    if (status) assert_contains(stw_status_message(status), strerror(faults.error));
    if (status && !faults.keeps_failing) assert_false(is_staging(RUN));
    stw_status_free(status);

    disk retried = scene;
    disk_mount(&retried, (disk_faults){0}, NULL);
    assert_ok(act(self->plan));
    if (!disk_each_power_cut(&retried, self->bits, recovers, (void *)self) ||
        !disk_each_power_cut(&scene, self->bits, recovers, (void *)self) ||
        !recovers((void *)self, &scene))
        fail_msg("after an error at call %d: %s", faults.failing_call, self->wrong->text);
    return was_reached;
}

static void check_errors(const scenario *plan) {
    const disk scene = set_the_scene(plan);
    const search self = {plan, 4, 0, &(size_t){0}, &(stw_line){{0}}};
    int call = 1;
    while (check_error(&self, scene, (disk_faults){call, false, .error = ENOSPC}) &&
           check_error(&self, scene, (disk_faults){call, true, .error = EIO}))
        call++;
    print_message("%d calls failed in turn\n", call - 1);
}

static void check(const scenario *plan) {
    check_power_cuts(plan);
    check_errors(plan);
    disk_free_all();
}

static bool survives_without(const scenario *plan, disk scene, size_t sync) {
    disk_history history = {0};
    disk_mount(&scene, (disk_faults){.dropped_sync = (int)sync}, &history);
    assert_ok(act(plan));
    disk_forget_power_cuts();
    return survives((search){plan, 6, 0, &(size_t){0}, &(stw_line){{0}}}, &history);
}

/* The save's syncs in order, with those in brackets whose loss does no harm. */
static const char *try_without_each_sync(const scenario *plan) {
    const disk scene = set_the_scene(plan);
    assert_true(survives_without(plan, scene, 0));
    disk copy = scene;
    disk_mount(&copy, (disk_faults){0}, NULL);
    assert_ok(act(plan));
    const char *files[32];
    assert_true(sync_count <= STW_COUNT(files));
    for (size_t i = 0; i < sync_count; i++) {
        const char *name = stw_path_base(disk_syncs()->items[first_sync + i]);
        files[i] = stw_is_event_file(name)   ? "events"
                   : strstr(name, "staging") ? "staging"
                   : strcmp(name, "..") == 0 ? "a"
                                             : text("%s", name);
    }
    stw_line line = {0};
    for (size_t i = 0, first = first_sync, count = sync_count; i < count; i++)
        stw_line_append(&line, survives_without(plan, scene, first + i + 1) ? " [%s]" : " %s",
                        files[i]);
    disk_free_all();
    return text("%s", line.text + 1);
}

/* ---- The scenarios ---- */

static const scenario with_prune = {
    .saves = {{.name = "c-1"}, {.name = "c-2"}, {.name = "c-3"}},
    .keep = 2,
    .before = "resumes 2; lists c-1 c-2; has c-1=1 c-2=2",
    .after = "resumes 3; lists c-2 c-3; has c-2=2 c-3=3",
};

static const scenario same_prefix = {
    .saves = {{.name = "c"}, {.name = "c"}},
    .keep = 2,
    .before = "resumes 1; lists c; has c=1",
    .after = "resumes 2; lists c; has c=2",
};

TEST(the_first_save_survives_a_power_cut) {
    check(&(scenario){.saves = {{.name = "c-1"}},
                      .keep = 2,
                      .before = "resumes 0; lists; has",
                      .after = "resumes 1; lists c-1; has c-1=1"});
}

TEST(a_later_save_survives_a_power_cut) {
    check(&(scenario){.saves = {{.name = "c-1"}, {.name = "c-2"}},
                      .keep = 2,
                      .before = "resumes 1; lists c-1; has c-1=1",
                      .after = "resumes 2; lists c-1 c-2; has c-1=1 c-2=2"});
}

TEST(a_save_that_prunes_survives_a_power_cut) {
    check(&with_prune);
}

TEST(a_save_that_prunes_the_only_other_checkpoint) {
    check(&(scenario){.saves = {{.name = "c-1"}, {.name = "c-2"}},
                      .keep = 1,
                      .before = "resumes 1; lists c-1; has c-1=1",
                      .after = "resumes 2; lists c-2; has c-2=2"});
}

TEST(a_save_to_the_same_prefix_survives_a_power_cut) {
    check(&same_prefix);
}

TEST(the_same_prefix_again_without_hard_links) {
    scenario plan = same_prefix;
    plan.has_no_links = true;
    check(&plan);
}

TEST(a_save_that_displaces_the_best) {
    check(&(scenario){.saves = {{.name = "c-1", .score = 2},
                                {.name = "c-2", .score = 3},
                                {.name = "c-3", .score = 1}},
                      .keep = 1,
                      .before = "resumes 2; lists c-2; has c-1=1 c-2=2",
                      .after = "resumes 3; lists c-3; has c-3=3"});
}

TEST(an_amendment_that_displaces_the_best) {
    check(&(scenario){.saves = {{.name = "c-1", .score = 2},
                                {.name = "c-2"},
                                {.name = "c-2", .score = 1, .amends = true}},
                      .keep = 1,
                      .before = "resumes 2; lists c-2; has c-1=1 c-2=2",
                      .after = "resumes 2; lists c-2; has c-2=2"});
}

TEST(a_save_without_state) {
    check(&(scenario){.saves = {{.name = "c-1"}, {.name = "c-2", .is_unlisted = true}},
                      .keep = 1,
                      .before = "resumes 1; lists c-1; has c-1=1",
                      .after = "resumes 1; lists c-1; has c-1=1 c-2=2"});
}

#define C3_SET_ASIDE                                                                               \
    "resumes 2; lists c-1 c-2; has c-1=1 c-2=2 "                                                   \
    "damaged-1(c-3.data-00000-of-00001, c-3.index, c-3.meta)"

static void check_restore(const char *cut_short, const char *deleted, const char *after) {
    check(&(scenario){.saves = {{.name = "c-1"}, {.name = "c-2"}, {.name = "c-3"}},
                      .keep = 3,
                      .cut_short = cut_short,
                      .deleted = deleted,
                      .after = after});
}

TEST(a_restore_that_falls_back) {
    check_restore(RUN "/c-3.data-00000-of-00001", NULL, C3_SET_ASIDE);
}

TEST(a_restore_that_rebuilds_the_state_file) {
    check_restore(NULL, RUN "/checkpoint", "resumes 3; lists c-1 c-2 c-3; has c-1=1 c-2=2 c-3=3");
}

TEST(a_restore_that_does_both) {
    check_restore(RUN "/c-3.index", RUN "/checkpoint", C3_SET_ASIDE);
}

TEST(a_restore_that_goes_further_back) {
    check(&(scenario){.saves = {{.name = "c-1"}, {.name = "c-2"}, {.name = "c-3"}},
                      .keep = 3,
                      .before_step = 3,
                      .after =
                          "resumes 2; lists c-1 c-2; has "
                          "abandoned-1(c-3.data-00000-of-00001, c-3.index, c-3.meta) c-1=1 c-2=2"});
}

TEST(a_rewind_survives_a_power_cut) {
    check(&(scenario){.saves = {{.name = "c-1"}, {.name = "c-2"}, {.name = "c-3"}},
                      .keep = 3,
                      .rewind_to = 2,
                      .before = "resumes 3; lists c-1 c-2 c-3; has c-1=1 c-2=2 c-3=3",
                      .after =
                          "resumes 2; lists c-1 c-2; has "
                          "abandoned-1(c-3.data-00000-of-00001, c-3.index, c-3.meta) c-1=1 c-2=2"});
}

TEST(a_save_that_makes_room) {
    check(&(scenario){.saves = {{.name = "c-1"}, {.name = "c-2"}, {.name = "c-3"}, {.name = "c-4"}},
                      .keep = 3,
                      .room_for = 3,
                      .before = "resumes 3; lists c-1 c-2 c-3; has c-1=1 c-2=2 c-3=3",
                      .between = "resumes 3; lists c-2 c-3; has c-2=2 c-3=3",
                      .after = "resumes 4; lists c-2 c-3 c-4; has c-2=2 c-3=3 c-4=4"});
}

#define STAGING_SYNCS "events index new.data-00000-of-00001 new.meta state .plan.partial staging"

/* The syncs of the run directory itself follow the plan, [the second name, the loss of the first,]
 * the data, the index, the state file and the deletions. Each is needed in one of these two tests.
 *
 * Here the one after the data can go, since a checkpoint that is not yet listed is discarded. */
TEST(taking_out_a_sync_of_a_save_is_caught) {
    assert_string_equal(try_without_each_sync(&with_prune), STAGING_SYNCS " a [a] a a a");
}

/* Here the state file stays the same, so one sync after the index is as good as the next. */
TEST(taking_out_a_sync_of_a_replacement_is_caught) {
    assert_string_equal(try_without_each_sync(&same_prefix), STAGING_SYNCS " a a a a [a] [a] a");
}

RUN_TESTS(CASE(the_first_save_survives_a_power_cut), CASE(a_later_save_survives_a_power_cut),
          CASE(a_save_that_prunes_survives_a_power_cut),
          CASE(a_save_that_prunes_the_only_other_checkpoint),
          CASE(a_save_to_the_same_prefix_survives_a_power_cut),
          CASE(the_same_prefix_again_without_hard_links), CASE(a_save_that_displaces_the_best),
          CASE(an_amendment_that_displaces_the_best), CASE(a_save_without_state),
          CASE(a_rewind_survives_a_power_cut), CASE(a_save_that_makes_room),
          CASE(a_restore_that_goes_further_back), CASE(a_restore_that_falls_back),
          CASE(a_restore_that_rebuilds_the_state_file), CASE(a_restore_that_does_both),
          CASE(taking_out_a_sync_of_a_save_is_caught),
          CASE(taking_out_a_sync_of_a_replacement_is_caught))
