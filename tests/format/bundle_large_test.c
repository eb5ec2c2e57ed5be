/* A tensor past 4 GiB, at little cost: its zeros are holes on disk and shared pages in memory. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "format/bundle_index.h"
#include "format/crc32c.h"
#include "support/test.h"

#define WINDOW ((size_t)4 << 20)
#define HEAD ((size_t)4 << 30)
#define SIZE (HEAD + sizeof "the end")

static ssize_t write_holes(int fd, const void *data, size_t size) {
    static const char zeros[STW_CHUNK_SIZE];
    if (size != sizeof zeros || memcmp(data, zeros, size) != 0) return write(fd, data, size);
    return lseek(fd, (off_t)size, SEEK_CUR) < 0 ? -1 : (ssize_t)size;
}

/* Keeps 4 GiB of zeros out of the page cache. */
static ssize_t read_holes(int fd, void *data, size_t size, off_t offset) {
    if (lseek(fd, offset, SEEK_DATA) < offset + (off_t)size) return pread(fd, data, size, offset);
    memset(data, 0, size);
    return (ssize_t)size;
}

/* SIZE bytes, of which the first HEAD are one window over and over. */
static char *map_repeating(void) {
    int access = PROT_READ | PROT_WRITE;
    char *memory = mmap(NULL, SIZE, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    int window = memfd_create("window", 0);
    assert_true(memory != MAP_FAILED && ftruncate(window, WINDOW) == 0);
    for (char *at = memory; at < memory + HEAD; at += WINDOW)
        assert_true(mmap(at, WINDOW, access, MAP_SHARED | MAP_FIXED | MAP_POPULATE, window, 0) ==
                    at);
    assert_int_equal(close(window), 0);
    return memory;
}

static void save(char *memory) {
    stw_tensor *large;
    stw_tensor *after;
    stw_bundle_writer *writer;
    assert_ok(stw_tensor_wrap(STW_UINT8, 1, (int64_t[]){SIZE}, memory, NULL, NULL, &large));
    assert_ok(stw_tensor_wrap(STW_INT64, 0, NULL, &(int64_t){42}, NULL, NULL, &after));
    assert_ok(stw_bundle_writer_create("a", &writer));
    assert_ok(stw_bundle_writer_add(writer, "large", large));
    assert_ok(stw_bundle_writer_add(writer, "after", after));
    assert_ok(stw_bundle_writer_finish(writer, NULL));
    stw_tensor_destroy(large);
    stw_tensor_destroy(after);
}

TEST(sizes_offsets_and_checksums_reach_past_4_gib) {
    static stw_fs sparse;
    sparse = stw_system_fs;
    sparse.write = write_holes;
    sparse.pread = read_holes;
    stw_fs_replace(&sparse);

    char *memory = map_repeating();
    memcpy(memory + HEAD, "the end", SIZE - HEAD);
    save(memory);
    memset(memory, 1, WINDOW);
    memset(memory + HEAD, 1, SIZE - HEAD);

    stw_bundle *bundle;
    int64_t after;
    assert_ok(stw_bundle_open("a", &bundle));
    assert_ok(stw_bundle_read_into(bundle, "after", &after, sizeof after));
    assert_int_equal(after, 42);
    assert_ok(stw_bundle_read_into(bundle, "large", memory, SIZE));
    assert_string_equal(memory + HEAD, "the end");

    const stw_entry *large;
    assert_ok(stw_bundle_require(bundle, "large", &large));
    assert_int_equal(large->proto->crc32c, stw_crc32c_mask(stw_crc32c(0, memory, SIZE)));
    stw_bundle_close(bundle);
    assert_int_equal(munmap(memory, SIZE), 0);
}

TEST(damage_in_a_tensor_that_several_cores_read_is_found_wherever_it_is) {
    enum { LARGE = (64 << 20) + 5 };
    static char memory[LARGE];
    for (size_t i = 0; i < LARGE; i += 1001) memory[i] = (char)i;
    stw_tensor *tensor;
    stw_bundle_writer *writer;
    assert_ok(stw_tensor_wrap(STW_UINT8, 1, (int64_t[]){LARGE}, memory, NULL, NULL, &tensor));
    assert_ok(stw_bundle_writer_create("a", &writer));
    assert_ok(stw_bundle_writer_finish(writer, stw_bundle_writer_add(writer, "large", tensor)));
    stw_tensor_destroy(tensor);

    stw_bundle *bundle;
    assert_ok(stw_bundle_open("a", &bundle));
    assert_true(stw_bundle_reads_on_cores(bundle, "large"));
    int file = open("a.data-00000-of-00001", O_WRONLY);
    const off_t places[] = {0, 8 << 20, LARGE - 1};
    for (size_t i = 0; i < STW_COUNT(places); i++) {
        assert_ok(stw_bundle_read_into(bundle, "large", memory, LARGE));
        char right = memory[places[i]];
        assert_int_equal(pwrite(file, &(char){(char)(right ^ 1)}, 1, places[i]), 1);
        assert_error(stw_bundle_read_into(bundle, "large", memory, LARGE), STW_DATA_LOSS,
                     "fails its checksum");
        assert_int_equal(pwrite(file, &right, 1, places[i]), 1);
    }
    assert_int_equal(close(file), 0);
    stw_bundle_close(bundle);
}

RUN_TESTS(CASE(sizes_offsets_and_checksums_reach_past_4_gib),
          CASE(damage_in_a_tensor_that_several_cores_read_is_found_wherever_it_is))
