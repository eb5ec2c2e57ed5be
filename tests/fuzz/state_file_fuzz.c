/* The input is a state file. Whatever is read from it must survive being rewritten. */
#include <string.h>

#include "format/state_file.h"
#include "fuzz/fuzz.h"

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    static const char seed[] = "\xef\xbb\xbfmodel_checkpoint_path: \"a\\303\\xa9\\n\" 'b' # c\r\n"
                               "all_model_checkpoint_paths: ['\\u00e9', \"\\U0001f600\"];\n"
                               "all_model_checkpoint_timestamps: [1.5e9, -inf],\n"
                               "last_preserved_timestamp: 1\n";
    add_seed("everything", seed, sizeof seed - 1);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    stw_names paths = {0};
    if (!succeeded(stw_state_file_parse((const char *)data, size, &paths),
                   STW_CODE_BIT(STW_DATA_LOSS) | STW_CODE_BIT(STW_INVALID_ARGUMENT)))
        return 0;

    stw_buffer text = {0};
    stw_names again = {0};
    require_ok(stw_state_file_format(&paths, &text));
    require_ok(stw_state_file_parse((const char *)text.items, text.count, &again));
    require(again.count == paths.count);
    for (size_t i = 0; i < paths.count; i++) require(strcmp(paths.items[i], again.items[i]) == 0);
    stw_names_free(&again);
    stw_buffer_free(&text);
    stw_names_free(&paths);
    return 0;
}
