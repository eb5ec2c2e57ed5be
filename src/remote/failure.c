#include "remote/failure.h"

#include <fnmatch.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_CAUSE = 600, SHORTEST_SECRET = 6 };

/* An entry of the log starts with its date, and may have many lines. The last one sums up. */
static const char *last_entry(const stw_outcome *outcome) {
    const char *last = (const char *)outcome->errors.items;
    for (const char *end = strchr(last, '\n'); end; end = strchr(end + 1, '\n'))
        if (fnmatch("2[0-9][0-9][0-9]/[0-9][0-9]/*", end + 1, 0) == 0) last = end + 1;
    return last;
}

/* ---- Remedies ---- */

static bool mentions(const stw_outcome *outcome, const char *const *words) {
    const char *entry = last_entry(outcome);
    for (; *words; words++)
        if (strstr(entry, *words)) return true;
    return false;
}

bool stw_rclone_was_denied(const stw_outcome *outcome) {
    static const char *const words[] = {"SignatureDoesNotMatch",
                                        "InvalidAccessKeyId",
                                        "AccessDenied",
                                        "Forbidden",
                                        "ExpiredToken",
                                        "Credential",
                                        "credentials",
                                        "Authenticat",
                                        "Authoriz",
                                        "Error 401",
                                        "Error 403",
                                        "oauth2:",
                                        "MSI",
                                        NULL};
    return mentions(outcome, words);
}

static const char *remedy(const stw_outcome *outcome, stw_cloud cloud) {
    static const char *const no_bucket[] = {"NoSuchBucket", "ContainerNotFound",
                                            "bucket does not exist", NULL};
    static const char *const no_remote[] = {"didn't find section", NULL};
    static const char *const no_answer[] = {"dial tcp", "i/o timeout", "timeout awaiting",
                                            "connection reset", NULL};
    static const char *const keys[] = {
        [STW_S3] = ": check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, and their "
                   "rights",
        [STW_GOOGLE] = ": check GOOGLE_APPLICATION_CREDENTIALS, or the machine's service account, "
                       "and its rights",
        [STW_AZURE] = ": check AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN, or the machine's "
                      "identity, and its rights",
        [STW_NAMED_REMOTE] = ": check the remote's keys with `rclone config`, and their rights",
    };
    if (mentions(outcome, no_bucket)) return ": " STW_BUCKET_REMEDY;
    if (mentions(outcome, no_remote)) return ": see `rclone listremotes`";
    if (stw_rclone_was_denied(outcome)) return keys[cloud];
    return mentions(outcome, no_answer) ? ": " STW_NETWORK_REMEDY : "";
}

/* ---- The cause ---- */

/* Replaces `size` bytes at `start` by `with`, which must not be longer. Returns the end of the
 * replacement. */
static char *overwrite(char *start, size_t size, const char *with) {
    char *end = mempcpy(start, with, strlen(with));
    memmove(end, start + size, strlen(start + size) + 1);
    return end;
}

static bool holds_secret(const char *entry, size_t name_size) {
    static const char *const words[] = {"SECRET", "KEY", "TOKEN", "PASS", "SAS", "CONNECTION"};
    for (size_t i = 0; i < STW_COUNT(words); i++)
        if (memmem(entry, name_size, words[i], strlen(words[i]))) return true;
    return false;
}

static void hide_known_secrets(char *text, const stw_names *environment) {
    for (size_t i = 0; i < environment->count; i++) {
        const char *entry = environment->items[i];
        size_t name_size = strcspn(entry, "=");
        if (strlen(entry) <= name_size + SHORTEST_SECRET || !holds_secret(entry, name_size))
            continue;
        const char *value = entry + name_size + 1;
        for (char *at = strstr(text, value); at; at = strstr(at, value))
            at = overwrite(at, strlen(value), "***");
    }
}

static stw_status *replace_all(char *text, const char *pattern, const char *with) {
    regex_t compiled;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_ICASE) != 0) return stw_out_of_memory();
    regmatch_t match;
    for (int flags = 0; regexec(&compiled, text, 1, &match, flags) == 0; flags = REG_NOTBOL)
        text = overwrite(text + match.rm_so, (size_t)(match.rm_eo - match.rm_so), with);
    regfree(&compiled);
    return NULL;
}

static stw_status *tidy(char *text) {
    static const char *const rules[][2] = {
        /* Secrets that rclone has from its own configuration */
        {"(sig|signature|security-token|access_token)=[^&\"[:space:]]+", "***"},
        {"://[^/@[:space:]]+:[^/@[:space:]]+@", "://"},
        /* Noise */
        {"[[:space:][:cntrl:]]+", " "},
        {"^[0-9/]+ [0-9:.]+ ((ERROR|NOTICE|CRITICAL) ?: )?", ""},
        {"^Failed to [a-z]+( with [0-9]+ errors)?: (last error was: )?", ""},
        {"^Attempt [0-9/]+ failed with [0-9]+ errors and: ", ""},
        {"error in ListJSON: |operation error |https response error |api error ", ""},
        {"exceeded maximum number of attempts, [0-9]+, |StatusCode: 0, ", ""},
        {",? (request|host) ?id: ?[^, ]*| Time:[0-9][^ ]*|-{8,}", ""},
        {"[. ]+$", ""},
    };
    for (size_t i = 0; i < STW_COUNT(rules); i++)
        STW_TRY(replace_all(text, rules[i][0], rules[i][1]));
    return NULL;
}

stw_status *stw_rclone_failure(const stw_outcome *outcome, stw_cloud cloud,
                               const stw_names *environment) {
    char *cause;
    STW_TRY(stw_copy_text(last_entry(outcome), &cause));
    hide_known_secrets(cause, environment);
    stw_status *status = tidy(cause);
    if (!status && !*cause)
        status = stw_status_format(STW_UNKNOWN, "rclone exited with code %d", outcome->exit_code);
    if (!status)
        status =
            stw_status_format(STW_UNKNOWN, "%.*s%s", LONGEST_CAUSE, cause, remedy(outcome, cloud));
    free(cause);
    return status;
}
