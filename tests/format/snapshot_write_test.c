/* A snapshot's way to the disk gives the same file as a plain save, whatever its layout. */
#include <stdlib.h>
#include <string.h>

#include "base/fs.h"
#include "format/bundle.h"
#include "state/capture.h"
#include "support/test.h"

enum { MIB = 1 << 20, SOURCE_SIZE = 10 * MIB, COUNT = 6 };

typedef enum { NOW, LATER, ROOM, TEXT } way;

typedef struct {
    way way;
    int64_t size;
} part;

static char source[SOURCE_SIZE + COUNT];
static const char *snapshot_start;
static size_t written_in_place;

static ssize_t watching_write(int fd, const void *data, size_t size) {
    if ((uintptr_t)data - (uintptr_t)snapshot_start == written_in_place) written_in_place += size;
    return stw_system_fs.write(fd, data, size);
}

static stw_tensor *plain_tensor(part wanted, const char *data) {
    stw_tensor *tensor;
    if (wanted.way == TEXT) {
        assert_ok(stw_tensor_create(STW_STRING, 0, NULL, &tensor));
        assert_ok(stw_tensor_set_string(tensor, 0, data, (size_t)wanted.size));
    } else {
        assert_ok(stw_tensor_wrap(STW_UINT8, 1, &wanted.size, (void *)data, NULL, NULL, &tensor));
    }
    return tensor;
}

static void add_part(stw_snapshot *snapshot, part wanted, const char *data) {
    const stw_tensor_info info = {NULL, STW_UINT8, 1, &wanted.size};
    void *room;
    switch (wanted.way) {
    case NOW: assert_ok(stw_snapshot_add_now(snapshot, &info, data)); break;
    case LATER: assert_ok(stw_snapshot_add_later(snapshot, &info, data)); break;
    case TEXT: stw_snapshot_adopt(snapshot, plain_tensor(wanted, data)); break;
    case ROOM:
        assert_ok(stw_snapshot_add_room(snapshot, &info, &room));
        assert_int_equal((uintptr_t)room % 64, 0);
        memcpy(room, data, (size_t)wanted.size);
    }
}

static void write_plainly(const part *parts) {
    stw_bundle_writer *writer;
    assert_ok(stw_bundle_writer_create("plain", &writer));
    for (int i = 0; i < COUNT; i++) {
        stw_tensor *tensor = plain_tensor(parts[i], source + i);
        assert_ok(stw_bundle_writer_add(writer, text("%d", i), tensor));
        stw_tensor_destroy(tensor);
    }
    assert_ok(stw_bundle_writer_finish(writer, NULL));
}

static void write_snapshot(const part *parts) {
    stw_snapshot *snapshot;
    size_t size = 0;
    for (int i = 0; i < COUNT; i++) size += parts[i].way == TEXT ? 0 : (size_t)parts[i].size;
    assert_ok(stw_snapshot_create(&snapshot));
    assert_true(stw_snapshot_reset(snapshot, COUNT, size));
    for (int i = 0; i < COUNT; i++) add_part(snapshot, parts[i], source + i);
    stw_snapshot_copy(snapshot);
    const stw_tensor *const *tensors = stw_snapshot_tensors(snapshot);
    snapshot_start = stw_tensor_data(tensors[0]);

    stw_capture capture = {0};
    for (int i = 0; i < COUNT; i++)
        assert_ok(stw_entries_add(
            &capture.entries, (stw_state_entry){.info.name = text("%d", i), .copy = tensors[i]}));
    stw_names with_nan = {0};
    assert_ok(stw_capture_write(&capture, "snapshot", NULL, &with_nan));
    stw_names_free(&with_nan);
    stw_capture_free(&capture);
    stw_snapshot_destroy(snapshot);
}

static void compare_and_remove(const char *suffix) {
    stw_buffer files[2] = {0};
    for (int i = 0; i < 2; i++) {
        const char *path = text("%s%s", i ? "snapshot" : "plain", suffix);
        assert_ok(stw_fs_read(path, SIZE_MAX, &files[i]));
        assert_ok(stw_fs_remove(path));
    }
    assert_int_equal(files[0].count, files[1].count);
    assert_int_equal(memcmp(files[0].items, files[1].items, files[0].count), 0);
    stw_buffer_free(&files[0]);
    stw_buffer_free(&files[1]);
}

static void check(const part *parts) {
    write_plainly(parts);
    write_snapshot(parts);
    compare_and_remove(".data-00000-of-00001");
    compare_and_remove(".index");
}

static uint32_t next_random(uint32_t *state) {
    *state = *state * 1664525U + 1013904223U;
    return *state >> 8;
}

static void fill_source(void) {
    uint32_t state = 1;
    for (size_t i = 0; i < sizeof source; i++) source[i] = (char)(next_random(&state) >> 16);
}

TEST(tensors_of_odd_sizes_are_written_from_where_they_lie) {
    static stw_fs watching;
    watching = stw_system_fs;
    watching.write = watching_write;
    stw_fs_replace(&watching);
    fill_source();
    check(
        (part[]){{NOW, 3}, {LATER, 9 * MIB + 1}, {NOW, 0}, {LATER, 8 * MIB}, {NOW, 5}, {TEXT, 7}});
    stw_fs_replace(&stw_system_fs);
    assert_int_equal(written_in_place, 16 * MIB); /* the text sends the rest through a buffer */
}

TEST(any_mix_of_tensors_gives_the_plain_file) {
    static const int64_t sizes[] = {0,       1,           63,      1025,       4096,
                                    4 * MIB, 8 * MIB - 1, 8 * MIB, SOURCE_SIZE};
    uint32_t seed = 2;
    fill_source();
    for (int round = 0; round < 20; round++) {
        part parts[COUNT];
        for (int i = 0; i < COUNT; i++) {
            parts[i].way = (way)(next_random(&seed) % (TEXT + 1));
            parts[i].size = sizes[next_random(&seed) % STW_COUNT(sizes)];
        }
        check(parts);
    }
}

RUN_TESTS(CASE(tensors_of_odd_sizes_are_written_from_where_they_lie),
          CASE(any_mix_of_tensors_gives_the_plain_file))
