/* Every path that rclone is given starts with a remote or a slash, and names go to its standard
 * input, so nothing is ever read as an option or a pattern. */
#include "remote/rclone.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/fs.h"
#include "remote/environment.h"
#include "remote/failure.h"

#define ARGUMENTS(...) ((const char *const[]){"rclone", __VA_ARGS__, NULL})
#define NAMES_ON_INPUT "--files-from-raw=-"

/* After such a line the call has failed, but rclone would go on to try every other file. */
#define FAILED_TRANSFER ": Failed to copy: "
#define FAILED_REMOVAL ": Couldn't delete: "

enum { EXIT_NO_FOLDER = 3, EXIT_NO_FILE = 4, EXIT_NO_TRANSFER = 9 };
enum { OPEN_SECS = STW_STORE_OPEN_SECS - 10 };

typedef struct rclone {
    stw_store base;
    stw_url url;
    stw_path program;
    stw_path remote; /* such as ":s3:" or "NAME:" */
    stw_path root;   /* with a slash at its end, or rclone would ask whether it is an object */
    stw_names environment;
} rclone;

/* ---- Calls ---- */

static stw_status *run(const rclone *self, stw_command command, stw_outcome *out) {
    command.program = self->program.text;
    command.environment = (const char *const *)self->environment.items;
    command.is_cancelled = &self->base.is_cancelled;
    return stw_process_run(&command, out);
}

static stw_status *check_exit(const rclone *self, const stw_outcome *outcome) {
    if (outcome->exit_code == 0) return NULL;
    return stw_rclone_failure(outcome, self->url.cloud, &self->environment);
}

/* Appends what it prints to `out`, which may be NULL. */
static stw_status *call(const rclone *self, stw_command command, stw_buffer *out) {
    stw_outcome outcome = {0};
    stw_status *status = run(self, command, &outcome);
    if (!status) status = check_exit(self, &outcome);
    if (!status && out) status = stw_buffer_append(out, outcome.output.items, outcome.output.count);
    stw_outcome_free(&outcome);
    return status;
}

static bool has_logged(const stw_outcome *outcome, const char *text) {
    return strstr((const char *)outcome->errors.items, text) != NULL;
}

static stw_status *explain(const rclone *self, const char *verb, const char *name,
                           stw_status *status) {
    return stw_status_annotate(status, "cannot %s '%s%s%s'", verb, self->url.text.text,
                               *name ? "/" : "", name);
}

static stw_status *locate(const rclone *self, const char *name, stw_path *out) {
    return stw_path_format(out, "%s%s", self->root.text, name);
}

static stw_status *locate_folder(const rclone *self, const char *folder, stw_path *out) {
    return stw_path_format(out, "%s%s%s", self->root.text, folder, *folder ? "/" : "");
}

static size_t bucket_size(const stw_url *url) {
    return 1 + strcspn(url->path.text + 1, "/"); /* it may start with a slash */
}

/* ---- Listing ---- */

/* Buckets give an empty listing for a missing folder. Real folders, as on SFTP, give the same exit
 * code as a missing bucket does, so only then is the bucket itself listed. */
static stw_status *check_bucket(const rclone *self, double deadline) {
    int size = (int)bucket_size(&self->url);
    stw_path bucket;
    STW_TRY(stw_path_format(&bucket, "%s%.*s/", self->remote.text, size, self->url.path.text));
    stw_command command = {.arguments = ARGUMENTS("lsf", "--dirs-only", bucket.text),
                           .deadline = deadline};
    stw_outcome outcome = {0};
    stw_status *status = run(self, command, &outcome);
    if (!status && outcome.exit_code == EXIT_NO_FOLDER)
        status =
            stw_status_format(STW_UNKNOWN, "the bucket '%.*s' does not exist: " STW_BUCKET_REMEDY,
                              size, self->url.path.text);
    /* The credentials may cover only the folder, and not the bucket. */
    if (!status && !stw_rclone_was_denied(&outcome)) status = check_exit(self, &outcome);
    stw_outcome_free(&outcome);
    return status;
}

/* Each line is "SIZE;NAME". rclone prints a newline in a name as another character. */
static stw_status *read_listing(char *text, const char *folder, stw_objects *out) {
    char *rest = NULL;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        size_t digits = strspn(line, "0123456789");
        if (digits == 0 || line[digits] != ';')
            return stw_status_format(STW_UNKNOWN, "rclone's listing has a line without a size");
        stw_path name;
        STW_TRY(stw_path_format(&name, "%s%s%s", folder, *folder ? "/" : "", line + digits + 1));
        STW_TRY(stw_objects_add(out, name.text, strtoull(line, NULL, 10)));
    }
    return NULL;
}

static stw_status *list_until(const rclone *self, const char *folder, double deadline,
                              stw_objects *out) {
    stw_path place;
    STW_TRY(locate_folder(self, folder, &place));
    stw_command command = {
        .arguments = ARGUMENTS("lsf", "--recursive", "--files-only", "--format=sp", place.text),
        .deadline = deadline};
    stw_outcome outcome = {0};
    stw_status *status = run(self, command, &outcome);
    if (!status)
        status = outcome.exit_code == EXIT_NO_FOLDER ? check_bucket(self, deadline)
                                                     : check_exit(self, &outcome);
    if (!status) status = read_listing((char *)outcome.output.items, folder, out);
    stw_outcome_free(&outcome);
    return status;
}

static stw_status *list(stw_store *store, const char *folder, stw_objects *out) {
    const rclone *self = (rclone *)store;
    return explain(self, "list", folder, list_until(self, folder, 0, out));
}

/* ---- Single objects ---- */

/* Given the object's own path, rclone would take a failed request for a missing object. */
static stw_status *read_object(stw_store *store, const char *name, stw_buffer *out) {
    const rclone *self = (rclone *)store;
    stw_command command = {.arguments =
                               ARGUMENTS("cat", NAMES_ON_INPUT, "--no-traverse", self->root.text),
                           .input = {name, strlen(name)}};
    return explain(self, "read", name, call(self, command, out));
}

static stw_status *write_object(stw_store *store, const char *name, stw_bytes bytes) {
    const rclone *self = (rclone *)store;
    stw_path place;
    STW_TRY(locate(self, name, &place));
    stw_command command = {.arguments = ARGUMENTS("rcat", place.text), .input = bytes};
    return explain(self, "write", name, call(self, command, NULL));
}

static bool had_no_source(const stw_outcome *outcome) {
    int code = outcome->exit_code;
    return code == EXIT_NO_FOLDER || code == EXIT_NO_FILE || code == EXIT_NO_TRANSFER ||
           has_logged(outcome, "Source doesn't exist");
}

static stw_status *copy(stw_store *store, const char *from, const char *to) {
    const rclone *self = (rclone *)store;
    stw_path source, target;
    STW_TRY(locate(self, from, &source));
    STW_TRY(locate(self, to, &target));
    stw_command command = {.arguments =
                               ARGUMENTS("copyto", "--no-check-dest", "--error-on-no-transfer",
                                         source.text, target.text)};
    stw_outcome outcome = {0};
    stw_status *status = run(self, command, &outcome);
    if (!status)
        status = had_no_source(&outcome) ? stw_status_format(STW_NOT_FOUND, "it does not exist")
                                         : check_exit(self, &outcome);
    stw_outcome_free(&outcome);
    return explain(self, "copy", from, status);
}

/* ---- Many objects ---- */

static stw_status *put(stw_store *store, const char *directory) {
    const rclone *self = (rclone *)store;
    stw_command command = {.arguments = ARGUMENTS("copy", "--no-check-dest", "--no-traverse",
                                                  "--copy-links", directory, self->root.text),
                           .fatal_text = FAILED_TRANSFER};
    return explain(self, "upload to", "", call(self, command, NULL));
}

static stw_status *join_lines(const stw_names *names, stw_buffer *out) {
    for (size_t i = 0; i < names->count; i++) {
        STW_TRY(stw_buffer_append(out, names->items[i], strlen(names->items[i])));
        STW_TRY(stw_buffer_append(out, "\n", 1));
    }
    return NULL;
}

/* rclone finds the objects by listing each folder on the way to one. With --no-traverse it would
 * ask for each, and if the server is down that takes minutes, or for ever in 1.60. */
static stw_status *call_with_names(const rclone *self, stw_command command,
                                   const stw_names *names) {
    if (names->count == 0) return NULL;
    stw_buffer lines = {0};
    stw_outcome outcome = {0};
    stw_status *status = join_lines(names, &lines);
    command.input = stw_buffer_bytes(&lines);
    if (!status) status = run(self, command, &outcome);
    if (!status)
        status = outcome.exit_code == EXIT_NO_FOLDER && !has_logged(&outcome, command.fatal_text)
                     ? check_bucket(self, 0)
                     : check_exit(self, &outcome);
    stw_outcome_free(&outcome);
    stw_buffer_free(&lines);
    return status;
}

static stw_status *get(stw_store *store, const stw_names *names, const char *directory) {
    const rclone *self = (rclone *)store;
    STW_TRY(stw_fs_make_directories(directory));
    /* Reading an object's own modification time would cost a request. */
    stw_command command = {.arguments = ARGUMENTS("copy", NAMES_ON_INPUT, "--no-check-dest",
                                                  "--ignore-checksum", "--use-server-modtime",
                                                  self->root.text, directory),
                           .fatal_text = FAILED_TRANSFER};
    return explain(self, "download from", "", call_with_names(self, command, names));
}

static stw_status *remove_objects(stw_store *store, const stw_names *names) {
    const rclone *self = (rclone *)store;
    stw_command command = {.arguments = ARGUMENTS("delete", NAMES_ON_INPUT, self->root.text),
                           .fatal_text = FAILED_REMOVAL};
    return explain(self, "delete from", "", call_with_names(self, command, names));
}

/* ---- Unfinished uploads ---- */

/* rclone drops a prefix's last slash, so a clean-up of "run/" would also abort the uploads of
 * "run2/". So each object inside the folder gets a clean-up of its own. */
static stw_status *drop_uploads(const rclone *self, const char *folder, const json_t *uploads) {
    const char *prefix = folder + strlen(self->remote.text) + bucket_size(&self->url) + 1;
    size_t size = strlen(prefix);
    for (size_t i = 0; i < json_array_size(uploads); i++) {
        const char *key = json_string_value(json_object_get(json_array_get(uploads, i), "Key"));
        if (!key || strncmp(key, prefix, size) != 0) continue;
        if (strspn(key + size, "/.") == strlen(key + size) || strstr(key + size, "../")) continue;
        stw_path place;
        STW_TRY(stw_path_format(&place, "%s%s/", folder, key + size));
        const char *const *arguments = ARGUMENTS("backend", "cleanup", "-omax-age=0", place.text);
        STW_TRY(call(self, (stw_command){.arguments = arguments}, NULL));
    }
    return NULL;
}

/* The listing is {"BUCKET": [{"Key": ...}, ...]}. */
static stw_status *drop_listed(const rclone *self, const char *folder, const stw_outcome *listing) {
    STW_TRY(check_exit(self, listing));
    json_t *buckets = json_loads((const char *)listing->output.items, 0, NULL);
    if (!buckets) return stw_status_format(STW_UNKNOWN, "rclone's list of them is not JSON");
    stw_status *status =
        drop_uploads(self, folder, json_object_iter_value(json_object_iter(buckets)));
    json_decref(buckets);
    return status;
}

static stw_status *abort_incomplete(stw_store *store, const char *folder) {
    const rclone *self = (rclone *)store;
    if (self->url.cloud == STW_GOOGLE || self->url.cloud == STW_AZURE) return NULL;
    stw_path place;
    STW_TRY(locate_folder(self, folder, &place));
    stw_command command = {.arguments = ARGUMENTS("backend", "list-multipart-uploads", place.text)};
    stw_outcome outcome = {0};
    stw_status *status = run(self, command, &outcome);
    /* A named remote may be of a kind that has no multipart uploads. */
    if (!status && !has_logged(&outcome, "command not found") &&
        !has_logged(&outcome, "doesn't support backend commands"))
        status = drop_listed(self, place.text, &outcome);
    stw_outcome_free(&outcome);
    return explain(self, "drop the unfinished uploads in", folder, status);
}

/* ---- Opening ---- */

static void close_store(stw_store *store) {
    stw_names_free(&((rclone *)store)->environment);
    free(store);
}

static const stw_store_operations operations = {
    .list = list,
    .read = read_object,
    .write = write_object,
    .put = put,
    .get = get,
    .copy = copy,
    .remove = remove_objects,
    .abort_incomplete = abort_incomplete,
    .close = close_store,
};

static stw_status *prepare(rclone *self, const stw_url *url) {
    static const char *const backends[] = {
        [STW_S3] = ":s3", [STW_GOOGLE] = ":gcs", [STW_AZURE] = ":azureblob"};
    self->base.operations = &operations;
    self->url = *url;
    if (!stw_process_find("rclone", &self->program))
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "'%s' needs rclone, which is not on the PATH: get it with `apt "
                                 "install rclone`, with `conda install -c conda-forge rclone`, or "
                                 "from https://rclone.org/install/",
                                 url->text.text);
    STW_TRY(stw_path_format(&self->remote, "%s:",
                            url->cloud == STW_NAMED_REMOTE ? url->account : backends[url->cloud]));
    STW_TRY(stw_path_format(&self->root, "%s%s/", self->remote.text, url->path.text));
    return stw_rclone_environment(url, &self->environment);
}

/* Lists a folder that nobody writes to, which takes one request however much the store holds. */
static stw_status *probe(const rclone *self) {
    stw_objects none = {0};
    stw_status *status =
        list_until(self, ".steward-probe", stw_system_clock.now() + OPEN_SECS, &none);
    stw_objects_free(&none);
    if (stw_status_code(status) == STW_DEADLINE_EXCEEDED) {
        stw_status_free(status);
        status =
            stw_status_format(STW_UNKNOWN, "no answer in %d s: " STW_NETWORK_REMEDY, OPEN_SECS);
    }
    return explain(self, "open", "", status);
}

stw_status *stw_rclone_open(const stw_url *url, stw_store **out) {
    rclone *self = calloc(1, sizeof *self);
    if (!self) return stw_out_of_memory();
    stw_status *status = prepare(self, url);
    if (!status) status = probe(self);
    if (status) close_store(&self->base);
    *out = status ? NULL : &self->base;
    return status;
}

/* ---- Paths in rclone's own syntax ---- */

/* `name` has `size` bytes, including its colon. Returns false if rclone fails. */
static bool has_remote(const char *name, size_t size) {
    stw_path program;
    if (!stw_process_find("rclone", &program)) return false;
    stw_names environment = {0};
    stw_outcome outcome = {0};
    stw_status *status =
        stw_rclone_environment(&(stw_url){.cloud = STW_NAMED_REMOTE}, &environment);
    stw_command command = {.program = program.text,
                           .arguments = ARGUMENTS("listremotes"),
                           .environment = (const char *const *)environment.items,
                           .deadline = stw_system_clock.now() + OPEN_SECS};
    if (!status) status = stw_process_run(&command, &outcome);
    char *rest = NULL, *line = status ? NULL : strtok_r((char *)outcome.output.items, "\n", &rest);
    while (line && strncmp(line, name, size) != 0) line = strtok_r(NULL, "\n", &rest);
    bool is_found = line != NULL;
    stw_status_free(status);
    stw_outcome_free(&outcome);
    stw_names_free(&environment);
    return is_found;
}

stw_status *stw_rclone_refuse_native_path(const char *path) {
    bool is_backend = path[0] == ':'; /* as in ":s3,env_auth:bucket/run" */
    size_t size = is_backend + strcspn(path + is_backend, ":/");
    if (size == 0 || path[size] != ':' || strncmp(path + size, "://", 3) == 0) return NULL;
    stw_path first;
    STW_TRY(stw_path_format(&first, "%.*s", (int)strcspn(path, "/"), path));
    bool exists;
    STW_TRY(stw_fs_exists(first.text, &exists));
    if (!exists && is_backend)
        return stw_status_format(
            STW_INVALID_ARGUMENT,
            "it would be a folder on this disk: write a URL such as s3://BUCKET/PATH");
    if (exists || !has_remote(path, size + 1)) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "'%s' would be a folder on this disk, though rclone has a remote of "
                             "that name: write 'rclone://%.*s/%s' for the remote, or './%s' for "
                             "the folder",
                             path, (int)size, path, path + size + 1, path);
}
