/* Reads an entry's bytes in chunks, and checks them on the way. An entry is stored as:
 *
 *   numbers    the elements
 *   strings    every length (varints), a checksum of those (4 bytes), every string
 *   variants   for each, its length (varint), its encoding, a checksum so far (4 bytes)
 *
 * The entry's checksum covers all of it, but takes each length as a fixed-width number. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/mount.h"
#include "base/thread.h"
#include "format/bundle_index.h"
#include "format/crc32c.h"

typedef struct {
    const stw_entry *entry;
    uint32_t crc;
    uint64_t plain; /* bytes to come before the next length */
    uint64_t lengths_left;
    uint64_t length; /* the one being decoded */
    int length_bits;
    uint64_t declared; /* the sum of the lengths whose bytes have not begun */
    bool malformed;
} checker;

uint32_t stw_checksum_string_length(uint32_t crc, uint64_t length) {
    return stw_crc32c(crc, &length, length <= UINT32_MAX ? sizeof(uint32_t) : sizeof length);
}

static checker start_checking(const stw_entry *entry) {
    stw_dtype dtype = entry->info.dtype;
    if ((dtype == STW_STRING || dtype == STW_VARIANT) && entry->count > 0)
        return (checker){.entry = entry, .lengths_left = entry->count};
    return (checker){.entry = entry, .plain = (uint64_t)entry->proto->size};
}

static void check_length(checker *check, uint64_t length) {
    bool is_string = check->entry->info.dtype == STW_STRING;
    check->crc = is_string ? stw_checksum_string_length(check->crc, length)
                           : stw_crc32c(check->crc, &length, sizeof length);
    if (length > (uint64_t)check->entry->proto->size - check->declared) check->malformed = true;
    check->declared += length;
    check->lengths_left--;
    if (is_string && check->lengths_left > 0) return;
    check->plain = check->declared + sizeof(uint32_t);
    check->declared = 0;
}

static void check_length_byte(checker *check, uint8_t byte) {
    if (check->lengths_left == 0 || check->length_bits >= 64) {
        check->malformed = true;
        return;
    }
    check->length |= (uint64_t)(byte & 0x7f) << check->length_bits;
    check->length_bits += 7;
    if (byte >= 0x80) return;
    check_length(check, check->length);
    check->length = 0;
    check->length_bits = 0;
}

static void check_chunk(checker *check, const char *data, size_t size) {
    for (size_t done = 0; done < size && !check->malformed;) {
        if (check->plain == 0) {
            check_length_byte(check, (uint8_t)data[done++]);
            continue;
        }
        size_t run = check->plain < size - done ? (size_t)check->plain : size - done;
        check->crc = stw_crc32c(check->crc, data + done, run);
        check->plain -= run;
        done += run;
    }
}

static bool passed(const checker *check) {
    return !check->malformed && check->plain == 0 && check->lengths_left == 0 &&
           stw_crc32c_mask(check->crc) == check->entry->proto->crc32c;
}

static stw_status *fails_checksum(const stw_file *shard, const stw_entry *entry) {
    stw_status *status = stw_damaged(shard, "the tensor '%s' fails its checksum", entry->info.name);
    return entry->is_frozen ? stw_status_annotate(status, STW_FROZEN_DAMAGE) : status;
}

/* `memory` holds the whole entry, or with `scratch` one chunk at a time. The file is read and not
 * mapped: a mapping is at most 4% quicker, and turns a disk error into a signal. */
static stw_status *read_from(const stw_file *shard, const stw_entry *entry, char *memory,
                             bool scratch, stw_chunk_visitor *visit, void *user) {
    checker check = start_checking(entry);
    uint64_t size = (uint64_t)entry->proto->size;
    for (uint64_t at = 0; at < size && !check.malformed; at += STW_CHUNK_SIZE) {
        size_t count = size - at < STW_CHUNK_SIZE ? (size_t)(size - at) : STW_CHUNK_SIZE;
        char *chunk = scratch ? memory : memory + at;
        STW_TRY(stw_file_read(shard, (uint64_t)entry->proto->offset + at, chunk, count));
        if (!entry->safetensors_type) check_chunk(&check, chunk, count);
        if (visit) STW_TRY(visit(user, at, chunk, count));
    }
    return entry->safetensors_type || passed(&check) ? NULL : fails_checksum(shard, entry);
}

/* ---- A large entry of numbers is read in pieces, on several cores ---- */

enum { PIECE_SIZE = 8 << 20, FEWEST_PIECES = 8 };

static bool is_large(const stw_entry *entry) {
    return !entry->slices && start_checking(entry).plain >= (uint64_t)FEWEST_PIECES * PIECE_SIZE;
}

bool stw_bundle_reads_on_cores(const stw_bundle *bundle, const char *name) {
    const stw_entry *entry = NULL;
    stw_status_free(stw_bundle_require(bundle, name, &entry));
    return entry && is_large(entry);
}

typedef struct {
    const stw_file *shard;
    const stw_entry *entry;
    char *memory;
    _Atomic uint32_t crc;
} shared_read;

static stw_status *read_piece(void *user, size_t index) {
    shared_read *self = user;
    const Stw__BundleEntry *proto = self->entry->proto;
    size_t size = (size_t)proto->size, end = MIN(size, (index + 1) * PIECE_SIZE);
    uint32_t crc = 0;
    for (size_t at = index * PIECE_SIZE; at < end; at += STW_CHUNK_SIZE) {
        size_t count = MIN(end - at, STW_CHUNK_SIZE);
        STW_TRY(stw_file_read(self->shard, (uint64_t)proto->offset + at, self->memory + at, count));
        if (!self->entry->safetensors_type) crc = stw_crc32c(crc, self->memory + at, count);
    }
    self->crc ^= stw_crc32c_shift(crc, size - end);
    return NULL;
}

static stw_status *read_on_cores(const stw_file *shard, const stw_entry *entry, void *memory) {
    size_t size = (size_t)entry->proto->size;
    shared_read self = {shard, entry, memory, 0};
    STW_TRY(stw_for_each_on_cores((size + PIECE_SIZE - 1) / PIECE_SIZE, size, read_piece, &self));
    bool has_passed = entry->safetensors_type || stw_crc32c_mask(self.crc) == entry->proto->crc32c;
    return has_passed ? NULL : fails_checksum(shard, entry);
}

/* ---- Any entry ---- */

/* Gives NULL if the bundle already holds the shard open. */
static stw_status *open_shard(const stw_entry *entry, stw_file **out) {
    *out = NULL;
    STW_TRY(stw_status_clone(entry->damage));
    if (entry->shard) return NULL;
    STW_TRY(stw_mount_fetch(&(stw_names){(char *[]){(char *)entry->shard_path}, .count = 1}));
    return stw_file_open(entry->shard_path, O_RDONLY, out);
}

static stw_status *read_chunks(const stw_entry *entry, char *memory, bool scratch,
                               stw_chunk_visitor *visit, void *user) {
    stw_file *opened;
    STW_TRY(open_shard(entry, &opened));
    const stw_file *shard = opened ? opened : entry->shard;
    return stw_file_close(opened, !scratch && is_large(entry)
                                      ? read_on_cores(shard, entry, memory)
                                      : read_from(shard, entry, memory, scratch, visit, user));
}

stw_status *stw_entry_read(const stw_entry *entry, uint64_t at, void *data, size_t size) {
    stw_file *opened;
    STW_TRY(open_shard(entry, &opened));
    uint64_t offset = (uint64_t)entry->proto->offset + at;
    return stw_file_close(opened,
                          stw_file_read(opened ? opened : entry->shard, offset, data, size));
}

stw_status *stw_entry_load(const stw_entry *entry, void *data) {
    return read_chunks(entry, data, false, NULL, NULL);
}

stw_status *stw_entry_scan(const stw_entry *entry, stw_chunk_visitor *visit, void *user) {
    size_t size = (size_t)entry->proto->size;
    char *scratch = malloc(size < STW_CHUNK_SIZE ? size + 1 : STW_CHUNK_SIZE);
    if (!scratch) return stw_out_of_memory();
    stw_status *status = read_chunks(entry, scratch, true, visit, user);
    free(scratch);
    return status;
}
