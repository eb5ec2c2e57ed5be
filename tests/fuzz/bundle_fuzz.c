/* The input is a list of pieces, each after a byte with its size: the contents of every shard, then
 * the index's keys and values in turn. The table around them is always sound. */
#include "format/bundle_index.h"
#include "fuzz/fake_files.h"

#define REFUSALS (STW_CODE_BIT(STW_DATA_LOSS) | STW_CODE_BIT(STW_UNIMPLEMENTED))

/* ---- Seeds ---- */

static void add_piece(stw_buffer *seed, const void *data, size_t size) {
    require_ok(stw_buffer_append(seed, &(uint8_t){(uint8_t)size}, 1));
    require_ok(stw_buffer_append(seed, data, size));
}

static void add_row(stw_buffer *seed, stw_bytes key, const ProtobufCMessage *message) {
    uint8_t value[UINT8_MAX];
    add_piece(seed, key.data, key.size);
    add_piece(seed, value, protobuf_c_message_pack(message, value));
}

/* A matrix of two rows. */
static void add_entry(stw_buffer *seed, stw_bytes key, Stw__BundleEntry entry, int64_t columns) {
    Stw__TensorShape__Dim dims[2] = {STW__TENSOR_SHAPE__DIM__INIT, STW__TENSOR_SHAPE__DIM__INIT};
    dims[0].has_size = dims[1].has_size = true;
    dims[0].size = 2;
    dims[1].size = columns;
    Stw__TensorShape shape = STW__TENSOR_SHAPE__INIT;
    shape.n_dim = 2;
    shape.dim = (Stw__TensorShape__Dim *[]){&dims[0], &dims[1]};
    entry.shape = &shape;
    entry.has_dtype = entry.has_offset = entry.has_size = entry.has_shard_id = true;
    add_row(seed, key, &entry.base);
}

/* "v" is partitioned into two columns, and "w" is one column. Each is stored as `column`. */
static void add_bundle_seed(stw_dtype dtype, const char *column, size_t size) {
    stw_buffer seed = {0};
    Stw__BundleHeader header = STW__BUNDLE_HEADER__INIT;
    header.has_num_shards = true;
    header.num_shards = 3;
    add_piece(&seed, column, size);
    add_row(&seed, (stw_bytes){"", 0}, &header.base);

    Stw__BundleEntry entry = STW__BUNDLE_ENTRY__INIT;
    entry.dtype = (int32_t)dtype;
    entry.size = (int64_t)size;
    Stw__BundleExtent all = STW__BUNDLE_EXTENT__INIT;
    Stw__BundleExtent one[2] = {all, all};
    Stw__BundleExtent *extents[2][2] = {{&all, &one[0]}, {&all, &one[1]}};
    Stw__BundleSlice slices[2] = {STW__BUNDLE_SLICE__INIT, STW__BUNDLE_SLICE__INIT};
    stw_buffer key = {0};
    for (int i = 0; i < 2; i++, entry.shard_id++) {
        one[i].has_start = one[i].has_length = true;
        one[i].start = i;
        one[i].length = 1;
        slices[i].n_extent = 2;
        slices[i].extent = extents[i];
        require_ok(stw_slice_key("v", &slices[i], &key));
        add_entry(&seed, stw_buffer_bytes(&key), entry, 1);
    }
    Stw__BundleEntry variable = entry;
    variable.n_slices = 2;
    variable.slices = (Stw__BundleSlice *[]){&slices[0], &slices[1]};
    add_entry(&seed, (stw_bytes){"v", 1}, variable, 2);
    add_entry(&seed, (stw_bytes){"w", 1}, entry, 1);
    add_seed(stw_dtype_name(dtype), seed.items, seed.count);
    stw_buffer_free(&key);
    stw_buffer_free(&seed);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    add_bundle_seed(STW_FLOAT32, "12345678", 8);
    add_bundle_seed(STW_STRING, "\1\2....xyz", 9);
    add_bundle_seed(STW_VARIANT, "\1x....\2yz....", 13);
    keep_files_in_memory();
    return 0;
}

/* ---- The target ---- */

static stw_bytes take_piece(stw_bytes *input) {
    if (input->size == 0) return *input;
    size_t size = (uint8_t)input->data[0];
    stw_bytes piece = {input->data + 1, size < input->size ? size : input->size - 1};
    *input = (stw_bytes){piece.data + piece.size, input->size - 1 - piece.size};
    return piece;
}

static void write_files(stw_bytes input) {
    stw_bytes shard = take_piece(&input);
    require_ok(stw_fs_write("shard", shard.data, shard.size));
    stw_table_writer *table;
    require_ok(stw_table_writer_create("input.index", &table));
    while (input.size > 0) {
        stw_bytes key = take_piece(&input);
        require_ok(stw_table_writer_add(table, key, take_piece(&input)));
    }
    require_ok(stw_table_writer_finish(table, NULL));
}

static void use_entry(const stw_bundle *bundle, const stw_tensor_info *info) {
    require(stw_bundle_find(bundle, info->name) == info);
    bool has_nan;
    stw_tensor *tensor;
    bool sound = succeeded(stw_bundle_verify(bundle, info->name), REFUSALS);
    succeeded(stw_bundle_has_nan(bundle, info->name, &has_nan), REFUSALS);
    /* A tensor refuses a shape such as [2^62, 0], though it is empty. */
    uint32_t refusals = REFUSALS | STW_CODE_BIT(STW_INVALID_ARGUMENT);
    if (succeeded(stw_bundle_read(bundle, info->name, &tensor), refusals)) require(sound);
    stw_tensor_destroy(tensor);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    write_files((stw_bytes){(const char *)data, size});
    stw_bundle *bundle;
    if (!succeeded(stw_bundle_open("input", &bundle), REFUSALS)) return 0;
    for (size_t i = 0; stw_bundle_entry(bundle, i); i++)
        use_entry(bundle, stw_bundle_entry(bundle, i));

    stw_bundle *rewritten;
    bool equal;
    require_ok(stw_bundle_write_index(bundle, (stw_bytes){"note", 4}, "input.index"));
    require_ok(stw_bundle_open("input", &rewritten));
    if (succeeded(stw_bundle_equal(bundle, rewritten, &equal), REFUSALS)) require(equal);
    stw_bundle_close(rewritten);
    stw_bundle_close(bundle);
    return 0;
}
