/* `steward verify`: checks the checksums of checkpoints and event files. */
#include <dirent.h>
#include <errno.h>
#include <string.h>

#include <steward/bundle.h>
#include <steward/event_reader.h>
#include <steward/run_directory.h>

#include "cli/arguments.h"
#include "cli/choose_checkpoint.h"
#include "cli/command.h"
#include "cli/inspect_search.h"
#include "cli/memory.h"
#include "cli/path_kind.h"
#include "cli/run_record.h"
#include "cli/text.h"

static const char help[] =
    "Checks every checksum of a checkpoint, of a SavedModel's weights, of an event file, or of all "
    "that a run directory or a folder of runs holds. It names each damaged file and tensor, and "
    "then exits with status "
    "1. Of safetensors, which has no checksums, it checks the layout."
    "\vExamples:\n"
    "  steward verify runs/a\n"
    "  steward verify runs\n"
    "  steward verify runs/a/model.ckpt-500\n"
    "  steward verify model && cp -r model /backup";

typedef struct {
    size_t checked;
    size_t damaged;
} verifier;

static void show_damage(const char *path, const stw_status *damage) {
    stw_cli_print("DAMAGED  %s: %s", path, stw_status_message(damage));
}

/* Counts and prints one result. Takes `damage`, which is NULL if `path` is intact. */
static void report_result(verifier *self, const char *path, stw_status *damage,
                          const char *detail) {
    self->checked++;
    self->damaged += damage != NULL;
    if (damage)
        show_damage(path, damage);
    else
        stw_cli_print("ok       %s (%s)", path, detail);
    stw_status_free(damage);
}

/* ---- Checkpoints ---- */

static void verify_entries(verifier *self, const char *prefix, const stw_bundle *bundle) {
    size_t count = 0, damaged = 0;
    for (const stw_tensor_info *entry; (entry = stw_bundle_entry(bundle, count)); count++) {
        stw_status *damage = stw_bundle_verify(bundle, entry->name);
        if (damage) show_damage(prefix, damage);
        damaged += damage != NULL;
        stw_status_free(damage);
    }
    stw_status *verdict =
        damaged ? stw_status_format(STW_DATA_LOSS, "%zu of %zu tensors", damaged, count) : NULL;
    report_result(self, prefix, verdict, stw_cli_format("%zu tensors", count));
}

/* Takes the checkpoint's `bundle`, or the `damage` that kept it from opening. */
static void verify_opened(verifier *self, const char *prefix, stw_bundle *bundle,
                          stw_status *damage) {
    if (damage)
        report_result(self, prefix, damage, NULL);
    else
        verify_entries(self, prefix, bundle);
    stw_bundle_close(bundle);
}

static void verify_bundle(verifier *self, const char *prefix) {
    stw_bundle *bundle;
    stw_status *damage = stw_bundle_open(prefix, &bundle);
    verify_opened(self, prefix, bundle, damage);
}

/* Returns false if a live run has deleted the checkpoint since it was listed. */
static bool verify_listed(verifier *self, const char *directory, const char *prefix) {
    stw_bundle *bundle;
    stw_status *damage = stw_bundle_open(prefix, &bundle);
    bool was_deleted = stw_cli_was_deleted(directory, prefix, damage);
    if (was_deleted)
        stw_status_free(damage);
    else
        verify_opened(self, prefix, bundle, damage);
    return !was_deleted;
}

/* Checks nothing and leaves `out_is_done` false if the latest checkpoint has already been deleted.
 */
static stw_status *try_checkpoints(verifier *self, const char *directory, bool *out_is_done) {
    stw_checkpoint_list *list;
    STW_TRY(stw_checkpoint_list_read(directory, &list));
    const stw_checkpoint_info *info;
    *out_is_done = true;
    for (size_t i = 0; *out_is_done && (info = stw_checkpoint_list_at(list, i)); i++)
        *out_is_done = verify_listed(self, directory, info->prefix) || i > 0;
    const stw_status *error = stw_checkpoint_list_state_error(list);
    if (*out_is_done && error && stw_status_code(error) != STW_NOT_FOUND)
        report_result(self, stw_cli_format("%s/checkpoint", directory), stw_status_clone(error),
                      NULL);
    stw_checkpoint_list_destroy(list);
    return NULL;
}

static stw_status *verify_checkpoints(verifier *self, const char *directory) {
    bool is_done = false;
    for (int tries = 0; !is_done && tries < STW_CLI_RACE_TRIES; tries++)
        STW_TRY(try_checkpoints(self, directory, &is_done));
    return is_done ? NULL : stw_cli_lost_race(directory);
}

/* ---- Events ---- */

/* An incomplete last record is not damage: a kill or a live writer leaves one, and no event follows
 * it. */
static void verify_events(verifier *self, const char *path) {
    stw_event_reader *reader;
    stw_status *damage = stw_event_reader_open(path, &reader);
    size_t count = 0;
    const stw_event *event = NULL;
    while (!damage && !(damage = stw_event_reader_next(reader, &event)) && event) count++;
    bool is_torn = damage && reader && stw_event_reader_torn(reader);
    stw_event_reader_destroy(reader);
    if (is_torn) stw_status_free(damage);
    report_result(self, path, is_torn ? NULL : damage,
                  stw_cli_format("%zu events%s", count, is_torn ? ", and an unfinished one" : ""));
}

static int is_event_entry(const struct dirent *entry) {
    return entry->d_type != DT_DIR && stw_is_event_file(entry->d_name);
}

static stw_status *verify_event_files(verifier *self, const char *directory) {
    struct dirent **entries;
    int count = scandir(directory, &entries, is_event_entry, alphasort);
    if (count < 0)
        return stw_status_format(STW_UNKNOWN, "cannot list '%s': %s", directory, strerror(errno));
    for (int i = 0; i < count; i++) {
        verify_events(self, stw_cli_format("%s/%s", directory, entries[i]->d_name));
        free(entries[i]);
    }
    free((void *)entries);
    return NULL;
}

/* ---- The command ---- */

static stw_status *verify_evaluation(verifier *self, const char *directory, const char *name) {
    const char *path = stw_cli_format("%s/%s", directory, name);
    return stw_cli_exists(path) ? verify_event_files(self, path) : NULL;
}

static stw_status *verify_run(verifier *self, const char *directory) {
    STW_TRY(verify_checkpoints(self, directory));
    STW_TRY(verify_event_files(self, directory));
    STW_TRY(verify_evaluation(self, directory, STW_EVAL_DIRECTORY));
    return verify_evaluation(self, directory, STW_EVALUATOR_DIRECTORY);
}

/* A run that cannot be read counts as damaged, and the others are still checked. */
static void verify_runs(verifier *self, stw_found_runs runs) {
    for (size_t i = 0; i < runs.count; i++) {
        size_t checked = self->checked;
        stw_status *failure = verify_run(self, runs.paths[i]);
        if (failure) report_result(self, runs.paths[i], failure, NULL);
        if (self->checked == checked)
            stw_cli_print("not checked: %s, which has no checkpoints or events", runs.paths[i]);
    }
}

static stw_status *verify_one(verifier *self, const char *path) {
    stw_located place;
    STW_TRY(stw_cli_locate(path, &place));
    if (place.bundle) verify_bundle(self, place.bundle);
    if (place.kind == STW_PATH_EVENTS) verify_events(self, path);
    if (place.kind == STW_PATH_RUN) STW_TRY(verify_run(self, path));
    if (place.kind == STW_PATH_SAFETENSORS && self->damaged == 0)
        stw_cli_print("not checked: the values, since safetensors has no checksums");
    if (place.kind == STW_PATH_SAVED_MODEL)
        stw_cli_print("not checked: saved_model.pb and the assets, which have no checksums");
    return NULL;
}

static stw_status *verify(const char *path) {
    verifier self = {0};
    const char *given = path;
    STW_TRY(stw_cli_open_url(&path, STW_USE_TO_VERIFY));
    STW_TRY(stw_cli_refuse_folder_url(given, path, STW_SEARCH_ALL_FILES));
    stw_found_runs runs = stw_cli_find_runs(path, STW_SEARCH_ALL_FILES);
    verify_runs(&self, runs);
    if (runs.count == 0) STW_TRY(verify_one(&self, path));

    if (self.checked == 0)
        return stw_status_format(STW_NOT_FOUND,
                                 "'%s' has no checksums: name a checkpoint, a SavedModel, a run "
                                 "directory or an event file",
                                 path);
    if (self.damaged == 0) return NULL;
    return stw_status_format(STW_DATA_LOSS, "'%s' has damage: %zu of %zu checked", path,
                             self.damaged, self.checked);
}

static error_t parse(int key, char *text, struct argp_state *state) {
    return stw_cli_parse_operand(key, text, state, "PATH", state->input);
}

int stw_cli_verify(int argc, char **argv) {
    const char *path = NULL;
    stw_cli_parse(&(struct argp){.parser = parse, .args_doc = "PATH", .doc = help}, argc, argv,
                  (void *)&path);
    stw_log_set_handler(stw_cli_log_safely, NULL);
    return stw_cli_finish(verify(path));
}
