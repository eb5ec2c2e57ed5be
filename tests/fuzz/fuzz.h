/* What fuzz targets share. A target writes its seeds from LLVMFuzzerInitialize(). */
#ifndef STW_FUZZ_H
#define STW_FUZZ_H

#include <stdio.h>
#include <stdlib.h>

#include "base/fs.h"
#include "base/path.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void require(bool condition) {
    if (!condition) abort();
}

/* Takes the status. */
static inline void require_ok(stw_status *status) {
    if (status) (void)fprintf(stderr, "%s\n", stw_status_message(status));
    require(!status);
}

/* Takes the status, which may be an error with one of these codes. Returns whether it is none. */
static inline bool succeeded(stw_status *status, uint32_t codes) {
    bool success = !status;
    require_ok(stw_status_ignore(status, codes));
    return success;
}

/* Writes into the folder that STEWARD_FUZZ_CORPUS names, if it is set. */
static inline void add_seed(const char *name, const void *data, size_t size) {
    const char *corpus = getenv("STEWARD_FUZZ_CORPUS");
    if (!corpus) return;
    stw_path path;
    require_ok(stw_path_format(&path, "%s/seed-%s", corpus, name));
    require_ok(stw_fs_replace_file(path.text, data, size));
}

#endif
