/* Records the machine that trains, and warns when a run resumes on a different one. Kernels sum in
 * an order that depends on the processor, the threads and the library, so rounding may differ. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <steward/log.h>

#include "base/thread.h"
#include "tensorflow/resume/resume.h"

/* x86 names its model. Arm gives numbers for the maker and the core. */
static char *name_processor(stw_tf_pool *pool) {
    static const char *const fields[] = {"model name", "cpu family", "model\t", "CPU implementer",
                                         "CPU part"};
    FILE *info = fopen("/proc/cpuinfo", "re");
    char line[256], *name = "";
    while (name && info && fgets(line, sizeof line, info) && *line != '\n') {
        const char *value = strstr(line, ": ");
        for (size_t i = 0; name && value && i < STW_COUNT(fields); i++) {
            if (strncmp(line, fields[i], strlen(fields[i])) != 0) continue;
            int length = (int)strcspn(value + 2, "\n");
            name = i == 0
                       ? STW_TF_TEXT(pool, "%.*s%s%s%s", length, value + 2, *name ? " (" : "", name,
                                     *name ? ")" : "")
                       : STW_TF_TEXT(pool, "%s%s%.*s", name, *name ? "/" : "", length, value + 2);
        }
    }
    if (info) (void)fclose(info); /* it was only read */
    return name;
}

/* Asks TensorFlow's C++ function: the C API has none, and the environment does not show the
 * default. */
static bool uses_onednn(void) {
    bool (*is_enabled)(void);
    *(void **)&is_enabled = dlsym(RTLD_DEFAULT, "_ZN10tensorflow12IsMKLEnabledEv");
    return is_enabled && is_enabled();
}

stw_status *stw_tf_describe_machine(int threads, stw_tf_pool *pool, Stw__Machine *out) {
    const char *setting = getenv("TF_NUM_INTRAOP_THREADS");
    if (threads <= 0 && setting) threads = (int)strtol(setting, NULL, 10);
    stw__machine__init(out);
    out->processor = name_processor(pool);
    out->threads = threads > 0 ? threads : stw_core_count();
    out->tensorflow = (char *)TF_Version();
    out->onednn = uses_onednn();
    return out->processor ? NULL : stw_out_of_memory();
}

static stw_status *add_change(stw_names *changes, const char *what, const char *before,
                              const char *now) {
    if (strcmp(before, now) == 0) return NULL;
    char *change = stw_format("%s was %s and is now %s", what, before, now);
    stw_status *status = change ? stw_names_add(changes, change) : stw_out_of_memory();
    free(change);
    return status;
}

static stw_status *list_changes(const Stw__Machine *before, const Stw__Machine *now,
                                stw_names *out) {
    char threads[2][16];
    (void)snprintf(threads[0], sizeof threads[0], "%d", before->threads);
    (void)snprintf(threads[1], sizeof threads[1], "%d", now->threads);
    STW_TRY(add_change(out, "the processor", before->processor, now->processor));
    STW_TRY(add_change(out, "the number of threads", threads[0], threads[1]));
    STW_TRY(add_change(out, "TensorFlow", before->tensorflow, now->tensorflow));
    return add_change(out, "oneDNN (TF_ENABLE_ONEDNN_OPTS)", before->onednn ? "on" : "off",
                      now->onednn ? "on" : "off");
}

stw_status *stw_tf_compare_machines(const Stw__Machine *before, const Stw__Machine *now) {
    stw_names changes = {0};
    char *text = NULL;
    stw_status *status = list_changes(before, now, &changes);
    if (!status && changes.count > 0) status = stw_names_join(&changes, &text);
    if (text)
        stw_log(STW_LOG_WARNING, "%s, so the result may differ in rounding from an unbroken run's",
                text);
    free(text);
    stw_names_free(&changes);
    return status;
}
