/* A run in object storage of format version 1, laid out byte by byte with none of Steward's
 * writers. Every later release must read it, so never change the bytes: add a file for a new
 * version. */
#include <steward/steward.h>

#include "checkpoint/version_1.h"
#include "checkpoint/version_1_run.h"
#include "remote/cache.h"
#include "support/fake_store.h"

#define URL "s3://bucket/run"
#define FIRST "checkpoints/00000001-0000aaaa"
#define SECOND "checkpoints/00000002-0000bbbb"
#define EVENTS "events.out.tfevents.1700000000.host"

static void write_object(const char *name, bytes contents) {
    stw_path path;
    assert_ok(stw_cache_make_parents("store", name, &path));
    assert_ok(stw_fs_write(path.text, contents.data, contents.size));
}

static void move_checkpoint(int step, const char *folder) {
    const char *const suffixes[] = {"index", "data-00000-of-00001"};
    for (size_t i = 0; i < STW_COUNT(suffixes); i++) {
        const char *name = text("model.ckpt-%d.%s", step, suffixes[i]);
        stw_path path;
        assert_ok(stw_cache_make_parents("store", text("%s%s", folder, name), &path));
        assert_ok(stw_fs_rename(text("run/%s", name), path.text));
    }
}

static void write_manifest(const char *start, const char *json) {
    uint32_t crc = UINT32_MAX;
    for (size_t bit = 0; bit < 8 * strlen(json); bit++)
        crc = crc >> 1 ^ ((crc ^ (uint32_t)json[bit / 8] >> bit % 8) & 1 ? 0x82f63b78 : 0);
    write_object(text("%s-%08x.json", start, ~crc), string(json));
}

static bytes loss_record(uint64_t step) {
    bytes one = JOIN(varint(2 << 3 | 5), fixed(0x3f800000, 4));
    bytes value = JOIN(nested(1, string("loss")), one);
    bytes event = JOIN(real(1, 1.7e9), integer(2, step), nested(5, nested(1, value)));
    bytes length = fixed(event.size, 8);
    return JOIN(length, masked_crc32c(length), event, masked_crc32c(event));
}

/* 10 is the best, 20 was adopted, and 30 is the newest. 40 was never committed, and 5 is named only
 * by a manifest that is older, and by one whose launch has no claim. The state file is behind. */
static void write_store(const char *version_and_more) {
    fake_store_start((fake_hooks){0});
    write_run(1, string(""));
    write_checkpoint(40, 1, nested(5, string("model.ckpt-40")));
    move_checkpoint(5, FIRST "-00000001/");
    move_checkpoint(10, FIRST "-00000002-ranks/");
    move_checkpoint(20, "");
    move_checkpoint(30, SECOND "-00000001/");
    move_checkpoint(40, SECOND "-00000002/");
    write_object(FIRST ".launch", string("\n"));
    write_object(SECOND ".launch", string("\n"));
    write_object(SECOND ".closed", string("\n"));

    const char *stale = "{\"version\": 1, \"listed\": [\"model.ckpt-5\"], \"adopted\": [],"
                        " \"folders\": {\"model.ckpt-5\": \"" FIRST "-00000001/\"}}";
    write_manifest(FIRST "-00000009", stale);
    write_manifest("checkpoints/00000003-0000cccc-00000001", stale);
    write_manifest(SECOND "-00000002",
                   text("{\"version\": %s, \"listed\": [\"model.ckpt-20\", \"model.ckpt-30\"],"
                        " \"folders\": {\"model.ckpt-10\": \"" FIRST "-00000002-ranks/\","
                        " \"model.ckpt-20\": \"\", \"model.ckpt-30\": \"" SECOND "-00000001/\"},"
                        " \"adopted\": [\"model.ckpt-20\"]}",
                        version_and_more));
    write_object("checkpoint", string("model_checkpoint_path: \"model.ckpt-20\"\n"));
    write_object(EVENTS ".00000002-0000bbbb.000000000000", loss_record(29));
    write_object(text(EVENTS ".00000002-0000bbbb.%012zu", loss_record(29).size), loss_record(30));
}

static void assert_goes_on(const char *logdir) {
    assert_ok(train_one_more_step(logdir));
    stw_checkpoint_list *list;
    assert_ok(stw_checkpoint_list_read(logdir, &list));
    assert_int_equal(stw_checkpoint_list_at(list, 0)->step, 31);
    assert_int_equal(stw_checkpoint_list_at(list, 1)->step, 30);
    const stw_checkpoint_info *best = stw_checkpoint_list_at(list, 2);
    assert_true(best->step == 10 && best->best_rank == 1);
    assert_null(stw_checkpoint_list_at(list, 3));
    stw_checkpoint_list_destroy(list);
    assert_int_equal(fake_count("*.index"), 3);

    stw_curves *curves;
    assert_ok(stw_curves_read("store", &curves));
    const stw_curve *loss = stw_curves_find(curves, "loss");
    assert_true(loss && loss->count == 3 && loss->points[0].step == 29);
    stw_curves_destroy(curves);
}

TEST(it_resumes_from_the_last_manifest_that_has_a_claim) {
    write_store("1");
    assert_goes_on(URL);
    assert_int_equal(fake_count("checkpoints/00000004-*.launch"), 1);
}

TEST(its_download_resumes) {
    write_store("1");
    assert_goes_on("store");
}

TEST(an_unknown_field_is_ignored) {
    write_store("1, \"later\": [\"from a later release\"]");
    assert_goes_on(URL);
}

TEST(a_later_version_is_refused_and_nothing_is_deleted) {
    write_store("2");
    assert_error(train_one_more_step(URL), STW_UNIMPLEMENTED, "upgrade Steward");
    assert_error(train_one_more_step("store"), STW_UNIMPLEMENTED, "upgrade Steward");
    assert_int_equal(fake_count("*.index"), 5);
}

RUN_TESTS(CASE(it_resumes_from_the_last_manifest_that_has_a_claim), CASE(its_download_resumes),
          CASE(an_unknown_field_is_ignored),
          CASE(a_later_version_is_refused_and_nothing_is_deleted))
