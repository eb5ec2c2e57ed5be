/* An old launch is in the middle of a save when a new one takes the directory over, restores, and
 * saves under the same name. There are no locks. The two take turns, a file operation at a time. */
#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>

#include <steward/log.h>

#include "base/fs.h"
#include "checkpoint/catalog.h"
#include "checkpoint/files.h"
#include "checkpoint/run_directory.h"
#include "support/disk.h"
#include "support/test.h"

#define RUN "/run"

enum { OLD, NEW, OLD_VERSION = 3, NEW_VERSION = 4, UNLIMITED = 1 << 30 };

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
enum { STRIDE = 13 }; /* a sample, since each try takes many times as long */
#else
enum { STRIDE = 1 };
#endif

/* ---- The program ---- */

static stw_status *save(stw_run_directory *directory, const char *name, int64_t version) {
    stw_state_entry entry = {{"w", STW_INT64, 0, NULL}, sizeof version, .data = &version};
    const stw_capture capture = {.entries = {.items = &entry, .count = 1, .capacity = 1}};
    const stw_save save = {&capture,
                           .name = name,
                           .step = stw_checkpoint_name_step(name),
                           .metric_value = NAN,
                           .state_file = STW_STATE_FILE,
                           .retention.keep = 2};
    return stw_run_directory_save(directory, &save);
}

static stw_status *load(void *version, const stw_checkpoint *checkpoint) {
    return stw_bundle_read_into(checkpoint->bundle, "w", version, sizeof(int64_t));
}

static stw_status *start(stw_run_directory **out, int64_t *out_version) {
    STW_TRY(stw_run_directory_open(RUN, out));
    return stw_run_directory_restore(*out, (stw_search){load, .user = out_version}, &(bool){false});
}

/* ---- Taking turns ---- */

static const char *contested;  /* the name that both save under */
static int (*next_turn)(void); /* how many calls the other may make */

static struct launch {
    stw_run_directory *directory;
    stw_status *result;
    sem_t may_go;
    int calls, calls_left;
    bool is_done;
} launches[2];

static _Thread_local struct launch *own;
static int64_t restored;

static struct launch *other(void) {
    return &launches[own == &launches[OLD]];
}

static void before_call(void) {
    if (!own) return;
    if (own->calls_left <= 0 && !other()->is_done) {
        other()->calls_left = next_turn();
        sem_post(&other()->may_go);
        sem_wait(&own->may_go);
    }
    own->calls++, own->calls_left--;
}

static void finish(stw_status *result) {
    own->result = result;
    own->is_done = true;
    sem_post(&other()->may_go);
    own = NULL;
}

static void *run_new(void *unused) {
    own = &launches[NEW];
    sem_wait(&own->may_go);
    stw_status *status = start(&own->directory, &restored);
    finish(status ? status : save(own->directory, contested, NEW_VERSION));
    return unused;
}

/* ---- The checks ---- */

static void check_directory(void) {
    stw_run_directory *directory;
    int64_t version = 0;
    assert_ok(start(&directory, &version));
    stw_run_directory_close(directory);
    assert_int_equal(version, NEW_VERSION);
    stw_names files = {0}, listed = {0};
    assert_ok(stw_state_file_read(RUN, STW_STATE_FILE, &listed));
    assert_ok(stw_fs_list(RUN, &files));
    assert_int_equal(listed.count, 2);
    assert_int_equal(files.count, 5);
    stw_checkpoint older;
    assert_ok(stw_checkpoint_open_in(RUN, listed.items[0], &older));
    assert_ok(load(&version, &older));
    assert_int_equal(version, older.step);
    stw_checkpoint_close(&older);
    stw_names_free(&files);
    stw_names_free(&listed);
}

static void contend(int first_turn) {
    disk scene = disk_empty();
    scene.has_no_locks = true;
    disk_mount(&scene, (disk_faults){.before_call = before_call}, NULL);
    assert_ok(stw_fs_make_directories(RUN));
    memset(launches, 0, sizeof launches);
    assert_ok(stw_run_directory_open(RUN, &launches[OLD].directory));
    assert_ok(save(launches[OLD].directory, "c-1", 1));
    assert_ok(save(launches[OLD].directory, "c-2", 2));

    pthread_t thread;
    for (int i = OLD; i <= NEW; i++) assert_int_equal(sem_init(&launches[i].may_go, 0, 0), 0);
    assert_int_equal(pthread_create(&thread, NULL, run_new, NULL), 0);
    own = &launches[OLD];
    own->calls_left = first_turn;
    finish(save(own->directory, contested, OLD_VERSION));
    pthread_join(thread, NULL);

    assert_ok(launches[NEW].result);
    if (launches[OLD].result)
        assert_error(launches[OLD].result, STW_FAILED_PRECONDITION, "another launch has taken");
    else
        assert_int_equal(restored, OLD_VERSION);
    assert_error(save(launches[OLD].directory, "c-9", 9), STW_FAILED_PRECONDITION,
                 "another launch");
    stw_run_directory_close(launches[OLD].directory);
    bool is_claimed;
    assert_ok(stw_fs_exists(RUN "/.steward-lock", &is_claimed));
    assert_true(is_claimed);
    stw_run_directory_close(launches[NEW].directory);
    check_directory();
    disk_free_all();
}

static int second_turn;
static uint64_t seed;

static int once_each(void) {
    return own == &launches[OLD] ? second_turn : UNLIMITED;
}

static int at_random(void) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return 1 + (int)(seed >> 33) % 8;
}

static void ignore_message(void *user, stw_log_level level, const char *message) {
    (void)user, (void)level, (void)message;
}

/* Each pair of moments at which the new launch starts and the old one wakes up, and then many turns
 * at random. */
static void contend_in_every_way(const char *name) {
    stw_log_set_handler(ignore_message, NULL);
    contested = name;
    contend(UNLIMITED);
    int old_calls = launches[OLD].calls, new_calls = launches[NEW].calls, count = 0;
    for (int first_turn = 0; first_turn < old_calls; first_turn++) {
        next_turn = once_each;
        for (second_turn = 1; second_turn <= new_calls; second_turn += STRIDE, count++)
            contend(first_turn);
        next_turn = at_random;
        for (int i = 0; i < 10; i++, count++) contend(first_turn);
    }
    print_message("%d interleavings of %d and %d calls\n", count, old_calls, new_calls);
}

TEST(two_owners_that_add_a_checkpoint_damage_nothing) {
    contend_in_every_way("c-3");
}

TEST(two_owners_that_replace_a_checkpoint_damage_nothing) {
    contend_in_every_way("c-2");
}

RUN_TESTS(CASE(two_owners_that_add_a_checkpoint_damage_nothing),
          CASE(two_owners_that_replace_a_checkpoint_damage_nothing))
