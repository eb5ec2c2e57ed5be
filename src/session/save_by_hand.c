/* Saves that the program makes itself with stw_saver_save(), outside a run's schedule. */
#include <math.h>
#include <string.h>

#include "base/check_mode.h"
#include "base/fs.h"
#include "base/options.h"
#include "checkpoint/catalog.h"
#include "session/engine.h"
#include "session/saver.h"

STW_DEFINE_INIT(stw_save_options, STW_SAVE_OPTIONS_INIT)

static stw_status *adopt(stw_saver *saver, const char *prefix) {
    stw_path absolute;
    STW_TRY(stw_path_absolute(prefix, &absolute));
    pthread_mutex_lock(&saver->mutex);
    stw_names_remove(&saver->adopted, absolute.text);
    stw_status *status = stw_names_add(&saver->adopted, absolute.text);
    pthread_mutex_unlock(&saver->mutex);
    return status;
}

stw_status *stw_saver_adopt(stw_saver *saver, const char *prefix) {
    STW_TRY(stw_path_check_given(prefix));
    return adopt(saver, prefix);
}

/* Looks at the adopted checkpoints in the directory of `path`. If `listed` is NULL, appends their
 * names to `out`. Otherwise forgets those that are not in `listed`, so that a permanent checkpoint
 * is not handed to retention again. */
static stw_status *filter_adopted(stw_saver *saver, const char *path, const stw_names *listed,
                                  stw_names *out) {
    stw_path sibling;
    STW_TRY(stw_path_absolute(path, &sibling));
    size_t length = (size_t)(stw_path_base(sibling.text) - sibling.text);
    stw_status *status = NULL;
    pthread_mutex_lock(&saver->mutex);
    for (size_t i = 0; !status && i < saver->adopted.count; i++) {
        const char *prefix = saver->adopted.items[i];
        const char *name = stw_path_base(prefix);
        if (name != prefix + length || strncmp(prefix, sibling.text, length) != 0) continue;
        if (!listed)
            status = stw_names_add(out, name);
        else if (!stw_names_contain(listed, name))
            stw_names_remove(&saver->adopted, saver->adopted.items[i--]);
    }
    pthread_mutex_unlock(&saver->mutex);
    return status;
}

static stw_status *save_in(stw_saver *saver, stw_save save, const char *directory,
                           const char *prefix) {
    stw_run_directory *locked;
    STW_TRY(stw_claim_directory(saver->engine->claims, directory, STW_CLAIM_SHARE, &locked));
    stw_names adopted = {0};
    stw_names listed = {0};
    save.retention.adopted = &adopted;
    stw_status *status = filter_adopted(saver, prefix, NULL, &adopted);
    if (!status) status = stw_run_directory_save(locked, &save);
    stw_uploader *uploader = stw_run_directory_uploader(locked);
    if (!status && uploader) status = stw_uploader_flush(uploader, NULL, NULL);
    if (!status && save.state_file) {
        status = stw_state_file_read(stw_run_directory_path(locked), save.state_file, &listed);
        if (!status) status = filter_adopted(saver, prefix, &listed, NULL);
        if (!status) status = adopt(saver, prefix);
    }
    stw_names_free(&adopted);
    stw_names_free(&listed);
    stw_unclaim_directory(saver->engine->claims, locked, STW_CLAIM_SHARE);
    return status;
}

static stw_status *find_parent(const char *path, stw_path *out) {
    bool exists = false;
    STW_TRY(stw_path_check_given(path));
    STW_TRY(stw_path_parent(path, out));
    if (stw_path_is_url(path)) return NULL;
    STW_TRY(stw_fs_exists(out->text, &exists));
    if (exists) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "Parent directory of '%s' does not exist: create it first", path);
}

stw_status *stw_saver_save(stw_saver *saver, stw_session *session, const char *path, int64_t step,
                           const stw_save_options *options, char **out_prefix) {
    if (out_prefix) *out_prefix = NULL;
    stw_save_options whole = STW_SAVE_OPTIONS_INIT;
    STW_TRY(STW_READ_OPTIONS(&whole, options));
    stw_path redirected, directory;
    STW_TRY(stw_check_mode_redirect(&path, &redirected));
    STW_TRY(find_parent(path, &directory));
    if (saver->is_empty) return NULL;

    const char *basename = stw_path_base(path);
    stw_path name, prefix;
    STW_TRY(stw_save_name(basename, step, saver->options.pad_step_number, whole.state_file, &name));
    STW_TRY(stw_path_format(&prefix, "%.*s%s", (int)(basename - path), path, name.text));
    stw_saver_source source = {saver, session, whole.write_meta_graph};
    stw_capture capture = {0};
    const stw_save save = {
        .capture = &capture,
        .name = name.text,
        .step = saver->engine->counts_steps ? saver->engine->counted_steps : step,
        .metric_value = NAN,
        .state_file = whole.write_state ? whole.state_file : NULL,
        .retention = stw_saver_retention(saver),
        .allow_nan = whole.allow_nan,
    };
    stw_status *status = stw_saver_capture(&source, 0, &capture);
    if (!status) status = save_in(saver, save, directory.text, prefix.text);
    stw_capture_free(&capture);
    return status || !out_prefix ? status : stw_copy_text(prefix.text, out_prefix);
}
