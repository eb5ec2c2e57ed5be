/* Lays out a run directory of format version 1 in "run", with none of Steward's writers. Never
 * change the bytes. */
#ifndef STW_TEST_VERSION_1_H
#define STW_TEST_VERSION_1_H

#include <string.h>

#include "base/fs.h"
#include "support/test.h"
#include "support/toy_engine.h"

typedef struct {
    size_t size;
    uint8_t data[512];
} bytes;

static inline void put(bytes *to, const void *data, size_t size) {
    assert_true(to->size + size <= sizeof to->data);
    memcpy(to->data + to->size, data, size);
    to->size += size;
}

static inline bytes raw(const void *data, size_t size) {
    bytes result = {0};
    put(&result, data, size);
    return result;
}

static inline bytes string(const char *characters) {
    return raw(characters, strlen(characters));
}

static inline bytes join(const bytes *parts, size_t count) {
    bytes result = {0};
    for (size_t i = 0; i < count; i++) put(&result, parts[i].data, parts[i].size);
    return result;
}

#define JOIN(...) join((bytes[]){__VA_ARGS__}, STW_COUNT(((bytes[]){__VA_ARGS__})))

static inline bytes fixed(uint64_t value, size_t size) {
    bytes result = {.size = size};
    for (size_t i = 0; i < size; i++) result.data[i] = (uint8_t)(value >> 8 * i);
    return result;
}

static inline bytes float64(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return fixed(bits, 8);
}

static inline bytes varint(uint64_t value) {
    bytes result = {0};
    for (; value >= 0x80; value >>= 7) result.data[result.size++] = (uint8_t)(value | 0x80);
    result.data[result.size++] = (uint8_t)value;
    return result;
}

static inline bytes masked_crc32c(bytes of) {
    uint32_t crc = UINT32_MAX;
    for (size_t bit = 0; bit < 8 * of.size; bit++)
        crc = crc >> 1 ^ ((crc ^ (uint32_t)of.data[bit / 8] >> bit % 8) & 1 ? 0x82f63b78 : 0);
    crc = ~crc;
    return fixed((crc >> 15 | crc << 17) + 0xa282ead8, 4);
}

/* ---- Protocol buffer fields ---- */

static inline bytes integer(unsigned field, uint64_t value) {
    return JOIN(varint(field << 3), varint(value));
}

static inline bytes real(unsigned field, double value) {
    return JOIN(varint(field << 3 | 1), float64(value));
}

static inline bytes nested(unsigned field, bytes value) {
    return JOIN(varint(field << 3 | 2), varint(value.size), value);
}

/* ---- A bundle ---- */

static inline bytes row(const char *key, bytes value) {
    return JOIN(varint(0), varint(strlen(key)), varint(value.size), string(key), value);
}

static inline bytes scalar_entry(stw_dtype dtype, uint64_t offset, bytes value) {
    return JOIN(integer(1, dtype), nested(2, string("")), integer(4, offset), integer(5, 8),
                varint(6 << 3 | 5), masked_crc32c(value));
}

/* Appends an uncompressed block with one restart point, and gives its handle. */
static inline bytes add_block(bytes *table, bytes rows) {
    bytes contents = JOIN(rows, fixed(0, 4), fixed(1, 4));
    bytes handle = JOIN(varint(table->size), varint(contents.size));
    bytes block = JOIN(contents, fixed(0, 1));
    *table = JOIN(*table, block, masked_crc32c(block));
    return handle;
}

static inline void write_file(const char *name, bytes contents) {
    assert_ok(stw_fs_write(text("run/%s", name), contents.data, contents.size));
}

static inline void write_checkpoint(int step, uint64_t version, bytes rest_of_note) {
    bytes note =
        JOIN(nested(4, JOIN(nested(1, string("position")), nested(2, fixed(7, 4)))),
             integer(1, version), integer(2, (uint64_t)step), real(3, 1.7e9 + step), rest_of_note);
    bytes header = JOIN(integer(1, 1), nested(3, integer(1, 1)), nested(1000, note));
    bytes global_step = fixed((uint64_t)step, 8);
    bytes w = float64(toy_weight(step));

    bytes table = {0};
    bytes data = add_block(&table, JOIN(row("", header),
                                        row("global_step", scalar_entry(STW_INT64, 0, global_step)),
                                        row("w", scalar_entry(STW_FLOAT64, 8, w))));
    bytes meta = add_block(&table, string(""));
    bytes index = add_block(&table, row("w", data));
    bytes footer = JOIN(meta, index);
    footer.size = 40;
    write_file(text("model.ckpt-%d.index", step),
               JOIN(table, footer, fixed(0xdb4775248b80fb57, 8)));
    write_file(text("model.ckpt-%d.data-00000-of-00001", step), JOIN(global_step, w));
}

/* 10 is the best, 20 and 30 are listed, and a kill cut short the pruning of 5. */
static inline void write_run(uint64_t version, bytes addition) {
    assert_ok(stw_fs_make_directories("run/.steward-staging"));
    write_checkpoint(5, 1, nested(5, string("model.ckpt-5")));
    write_checkpoint(10, 1, nested(5, string("model.ckpt-10")));
    write_checkpoint(20, 1, nested(5, string("model.ckpt-20")));
    write_checkpoint(30, version,
                     JOIN(nested(5, string("model.ckpt-20")), nested(5, string("model.ckpt-30")),
                          real(6, 4e9), nested(7, string("error")),
                          nested(8, JOIN(nested(1, string("model.ckpt-10")), real(2, 0.25))),
                          addition));
    write_file("checkpoint", string("model_checkpoint_path: \"model.ckpt-30\"\n"
                                    "all_model_checkpoint_paths: \"model.ckpt-20\"\n"
                                    "all_model_checkpoint_paths: \"model.ckpt-30\"\n"));
    write_file(".steward-staging/plan",
               JOIN(nested(1, string("model.ckpt-30")), nested(2, string("checkpoint")),
                    nested(3, string("model.ckpt-5"))));
}

#endif
