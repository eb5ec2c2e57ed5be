/* The parts of src/format that libsteward does not export, for the Python tests.
 *
 *   read PREFIX                      reads every tensor
 *   get-note PREFIX                  prints the note
 *   set-note PREFIX FILE INDEX       writes INDEX, with the contents of FILE as its note
 *   parse-state FILE                 prints each path, and a NUL after it
 *   format-state PATH...             prints a state file */
#include <stdio.h>
#include <string.h>

#include "base/fs.h"
#include "format/bundle.h"
#include "format/state_file.h"

static stw_status *use_bundle(const stw_bundle *bundle, char **argv, stw_buffer *out) {
    if (strcmp(argv[1], "get-note") == 0)
        return stw_buffer_append(out, stw_bundle_note(bundle).data, stw_bundle_note(bundle).size);
    if (strcmp(argv[1], "set-note") == 0) {
        stw_buffer note = {0};
        stw_status *status = stw_fs_read(argv[3], SIZE_MAX, &note);
        stw_bytes bytes = {(const char *)note.items, note.count};
        if (!status) status = stw_bundle_write_index(bundle, bytes, argv[4]);
        stw_buffer_free(&note);
        return status;
    }
    for (size_t i = 0; stw_bundle_entry(bundle, i); i++) {
        stw_tensor *tensor;
        STW_TRY(stw_bundle_read(bundle, stw_bundle_entry(bundle, i)->name, &tensor));
        stw_tensor_destroy(tensor);
    }
    return NULL;
}

static stw_status *parse_state(const char *path, stw_buffer *out) {
    stw_buffer text = {0};
    stw_names paths = {0};
    stw_status *status = stw_fs_read(path, STW_STATE_FILE_LIMIT, &text);
    if (!status) status = stw_state_file_parse((const char *)text.items, text.count, &paths);
    for (size_t i = 0; !status && i < paths.count; i++)
        status = stw_buffer_append(out, paths.items[i], strlen(paths.items[i]) + 1);
    stw_names_free(&paths);
    stw_buffer_free(&text);
    return status;
}

static stw_status *run(int argc, char **argv, stw_buffer *out) {
    if (argc < 3) return stw_status_format(STW_INVALID_ARGUMENT, "too few arguments");
    if (strcmp(argv[1], "parse-state") == 0) return parse_state(argv[2], out);
    if (strcmp(argv[1], "format-state") == 0)
        return stw_state_file_format(&(stw_names){argv + 2, (size_t)argc - 2, 0}, out);
    stw_bundle *bundle;
    STW_TRY(stw_bundle_open(argv[2], &bundle));
    stw_status *status = use_bundle(bundle, argv, out);
    stw_bundle_close(bundle);
    return status;
}

int main(int argc, char **argv) {
    stw_buffer out = {0};
    stw_status *status = run(argc, argv, &out);
    int code = (int)stw_status_code(status);
    if (status) (void)fprintf(stderr, "%s\n", stw_status_message(status));
    if (out.count > 0 && fwrite(out.items, out.count, 1, stdout) != 1) code = STW_UNKNOWN;
    stw_status_free(status);
    stw_buffer_free(&out);
    return code;
}
