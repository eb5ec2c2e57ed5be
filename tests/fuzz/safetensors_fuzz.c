/* The input is an index, a NUL, and a file of tensors, which every name in the index stands for. */
#include "format/safetensors.h"
#include "fuzz/fake_files.h"

#define REFUSALS (STW_CODE_BIT(STW_DATA_LOSS) | STW_CODE_BIT(STW_INVALID_ARGUMENT))

static void add_model_seed(const char *name, const char *index, const char *header, size_t size) {
    stw_buffer seed = {0};
    require_ok(stw_buffer_append(&seed, index, strlen(index) + 1));
    require_ok(stw_buffer_append(&seed, &(uint64_t){strlen(header)}, sizeof(uint64_t)));
    require_ok(stw_buffer_append(&seed, header, strlen(header)));
    require_ok(stw_buffer_append(&seed, "0123456789", size));
    add_seed(name, seed.items, seed.count);
    stw_buffer_free(&seed);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    add_model_seed("two", "{\"weight_map\":{\"a\":\"x/1\",\"b\":\"x/1\"}}",
                   "{\"a\":{\"dtype\":\"F32\",\"shape\":[2,1],\"data_offsets\":[0,8]},"
                   "\"b\":{\"dtype\":\"F4\",\"shape\":[4],\"data_offsets\":[8,10]}}",
                   10);
    add_model_seed("empty", "{\"weight_map\":{\"\":\"../1\"}}",
                   "{\"__metadata__\":{\"format\":\"pt\"},"
                   "\"\":{\"dtype\":\"BOOL\",\"shape\":[4294967296,0],\"data_offsets\":[0,0]}}",
                   0);
    keep_files_in_memory();
    return 0;
}

/* What opens is sound: each tensor can be read, and together they are no larger than the file. */
static void use(const char *path, size_t file_size) {
    stw_bundle *bundle;
    if (!succeeded(stw_bundle_open(path, &bundle), REFUSALS)) return;
    require_ok(stw_bundle_verify(bundle, NULL));
    size_t total = 0;
    const stw_tensor_info *info;
    for (size_t i = 0; (info = stw_bundle_entry(bundle, i)); i++) {
        require(stw_bundle_find(bundle, info->name) == info);
        stw_tensor *tensor;
        bool is_read = succeeded(stw_bundle_read(bundle, info->name, &tensor),
                                 STW_CODE_BIT(STW_UNIMPLEMENTED));
        require(is_read == !stw_safetensors_foreign_type(bundle, info->name));
        if (is_read) total += stw_tensor_byte_size(tensor);
        stw_tensor_destroy(tensor);
    }
    require(total <= file_size);
    stw_bundle_close(bundle);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    size_t index_size = strnlen((const char *)data, size);
    size_t start = index_size < size ? index_size + 1 : size;
    require_ok(stw_fs_write("input.safetensors.index.json", data, index_size));
    require_ok(stw_fs_write("input.safetensors", data + start, size - start));
    use("input.safetensors", size - start);
    use("input.safetensors.index.json", size);
    return 0;
}
