/* rclone ignores a variable that it does not know, so one set serves all releases from 1.60. */
#include "remote/environment.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Each flag of rclone's is also a variable. These would change what a call does or prints. */
static const char *const unwanted[] = {
    /* What it prints, asks and serves */
    "PROGRESS*", "VERBOSE", "QUIET", "LOG_*", "USE_JSON_LOG", "SYSLOG*", "STATS*", "DUMP*", "COLOR",
    "HUMAN_READABLE", "INTERACTIVE", "ASK_PASSWORD", "RC", "RC_*", "METRICS_*", "HELP", "VERSION",
    /* Which files it sees */
    "EXCLUDE*", "INCLUDE*", "FILTER*", "FILES_*", "HASH_FILTER", "METADATA_*CLUDE*",
    "METADATA_FILTER*", "MIN_*", "MAX_AGE", "MAX_SIZE", "MAX_DEPTH", "S3_VERSION*",
    "*_NO_HEAD_OBJECT", "NO_TRAVERSE",
    /* What it does with them */
    "DRY_RUN", "IGNORE_*", "IMMUTABLE", "UPDATE", "COMPARE_DEST", "COPY_DEST", "BACKUP_DIR",
    "SUFFIX*", "NAME_TRANSFORM", "DELETE_*", "MAX_DELETE*", "MAX_DURATION", "MAX_TRANSFER",
    "ERROR_ON_NO_TRANSFER", "LINKS", "SKIP_LINKS",
    /* The flags of single commands */
    "ABSOLUTE", "CSV", "DIRS_ONLY", "RECURSIVE", "HEAD", "TAIL", "OFFSET", "COUNT", "DISCARD",
    "SEPARATOR", "SIZE", "RMDIRS", "LONG", "JSON"};

static bool is_inherited(const char *entry) {
    char name[64];
    (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(entry, "="), entry);
    /* With this variable, rclone 1.60 cannot open S3 at all. */
    if (strcmp(name, "AWS_CA_BUNDLE") == 0) return false;
    if (strncmp(name, "RCLONE_", strlen("RCLONE_")) != 0) return true;
    for (size_t i = 0; i < STW_COUNT(unwanted); i++)
        if (fnmatch(unwanted[i], name + strlen("RCLONE_"), 0) == 0) return false;
    return true;
}

/* The process's variable, or else `otherwise`. An empty one counts as not set. */
static const char *variable(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

/* Does nothing if `value` is NULL. */
static stw_status *set(stw_names *entries, const char *name, const char *value) {
    if (!value) return NULL;
    char *entry = stw_format("%s=%s", name, value);
    if (!entry) return stw_out_of_memory();
    for (size_t i = 0; i < entries->count; i++) {
        if (strncmp(entries->items[i], entry, strlen(name) + 1) != 0) continue;
        free(entries->items[i]);
        entries->items[i] = entry;
        return NULL;
    }
    stw_status *status = stw_names_add(entries, entry);
    free(entry);
    return status;
}

static stw_status *set_default(stw_names *entries, const char *name, const char *value) {
    return variable(name, NULL) ? NULL : set(entries, name, value);
}

/* ---- S3 and Google ---- */

static stw_status *add_s3(stw_names *out) {
    const char *endpoint = variable(
        "RCLONE_S3_ENDPOINT", variable("AWS_ENDPOINT_URL_S3", variable("AWS_ENDPOINT_URL", NULL)));
    const char *const defaults[][2] = {
        {"RCLONE_S3_ENV_AUTH", "true"},
        {"RCLONE_S3_ENDPOINT", endpoint},
        {"RCLONE_S3_PROVIDER", endpoint && !strstr(endpoint, ".amazonaws.com") ? "Other" : "AWS"},
        {"RCLONE_S3_REGION", variable("AWS_REGION", variable("AWS_DEFAULT_REGION", NULL))},
        {"RCLONE_CA_CERT", variable("AWS_CA_BUNDLE", NULL)},
        /* The server checks each request's MD5. So there is no need to ask about an object after
         * its upload, or to read a large file twice. */
        {"RCLONE_S3_NO_HEAD", "true"},
        {"RCLONE_S3_DISABLE_CHECKSUM", "true"},
        /* 128 MiB in flight for each large file. The default of 20 MiB is bound by latency. */
        {"RCLONE_S3_CHUNK_SIZE", "16M"},
        {"RCLONE_S3_UPLOAD_CONCURRENCY", "8"},
        /* A server may be silent while it copies, so each part must fit into the timeout. */
        {"RCLONE_S3_COPY_CUTOFF", "256M"},
    };
    for (size_t i = 0; i < STW_COUNT(defaults); i++)
        STW_TRY(set_default(out, defaults[i][0], defaults[i][1]));
    /* A bucket that encrypts with KMS gives ETags that rclone would take for wrong MD5s. */
    STW_TRY(set_default(out, "RCLONE_S3_USE_MULTIPART_ETAG", "false"));
    return set(out, "RCLONE_IGNORE_CHECKSUM", "true");
}

static stw_status *add_google(stw_names *out) {
    /* rclone 1.60 has no such option, and falls back to the default credentials by itself. */
    STW_TRY(set_default(out, "RCLONE_GCS_ENV_AUTH", "true"));
    /* A bucket with uniform access refuses an object that brings an ACL. */
    return set_default(out, "RCLONE_GCS_BUCKET_POLICY_ONLY", "true");
}

/* ---- Azure ---- */

typedef struct azure_login {
    const char *account, *key, *token, *endpoint, *suffix;
} azure_login;

/* rclone 1.60 cannot read a connection string. This splits `text` in place, and the result points
 * into it. */
static azure_login read_connection_string(char *text) {
    azure_login login = {0};
    char *rest = NULL;
    for (char *name = strtok_r(text, ";", &rest); name; name = strtok_r(NULL, ";", &rest)) {
        char *value = strchr(name, '=');
        if (!value) continue;
        *value++ = 0;
        if (strcasecmp(name, "AccountName") == 0) login.account = value;
        if (strcasecmp(name, "AccountKey") == 0) login.key = value;
        if (strcasecmp(name, "SharedAccessSignature") == 0) login.token = value;
        if (strcasecmp(name, "EndpointSuffix") == 0) login.suffix = value;
        if (strcasecmp(name, "BlobEndpoint") != 0) continue;
        login.endpoint = value;
        for (size_t size = strlen(value); size > 0 && value[size - 1] == '/';) value[--size] = 0;
    }
    return login;
}

static bool is_for_account(azure_login login, const char *account) {
    if (login.account) return strcmp(login.account, account) == 0;
    const char *host = login.endpoint ? strstr(login.endpoint, "://") : NULL;
    size_t size = strlen(account);
    return host && strncmp(host + 3, account, size) == 0 && host[3 + size] == '.';
}

static azure_login choose_login(const stw_url *url, char *connection_string) {
    const char *account =
        url->account[0] ? url->account : variable("RCLONE_AZUREBLOB_ACCOUNT", NULL);
    azure_login login = read_connection_string(connection_string);
    if (account && !is_for_account(login, account)) login = (azure_login){0};
    if (account) login.account = account;
    if (!login.account && !login.endpoint)
        login.account =
            variable("AZURE_STORAGE_ACCOUNT", variable("AZURE_STORAGE_ACCOUNT_NAME", NULL));
    if (login.key || login.token) return login;
    login.key = variable("AZURE_STORAGE_KEY", variable("AZURE_STORAGE_ACCOUNT_KEY", NULL));
    login.token = variable("AZURE_STORAGE_SAS_TOKEN", NULL);
    return login;
}

static bool has_own_azure_login(void) {
    static const char *const names[] = {"RCLONE_AZUREBLOB_KEY",
                                        "RCLONE_AZUREBLOB_SAS_URL",
                                        "RCLONE_AZUREBLOB_ENV_AUTH",
                                        "RCLONE_AZUREBLOB_USE_MSI",
                                        "RCLONE_AZUREBLOB_USE_AZ",
                                        "RCLONE_AZUREBLOB_CLIENT_ID",
                                        "RCLONE_AZUREBLOB_USE_EMULATOR",
                                        "RCLONE_AZUREBLOB_CONNECTION_STRING",
                                        "RCLONE_AZUREBLOB_SERVICE_PRINCIPAL_FILE"};
    for (size_t i = 0; i < STW_COUNT(names); i++)
        if (variable(names[i], NULL)) return true;
    return false;
}

static stw_status *add_token(const stw_url *url, const char *endpoint, const char *token,
                             stw_names *out) {
    char *address = stw_format("%s/%.*s?%s", endpoint, (int)strcspn(url->path.text, "/"),
                               url->path.text, token + (*token == '?'));
    if (!address) return stw_out_of_memory();
    stw_status *status = set(out, "RCLONE_AZUREBLOB_SAS_URL", address);
    free(address);
    return status;
}

static stw_status *add_login(const stw_url *url, azure_login login, stw_names *out) {
    STW_TRY(set(out, "RCLONE_AZUREBLOB_ACCOUNT", login.account));
    if (has_own_azure_login()) return NULL;
    if (!login.account && !(login.endpoint && login.token && !login.key))
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "'%s' names no storage account: set AZURE_STORAGE_ACCOUNT",
                                 url->text.text);
    stw_path usual;
    STW_TRY(stw_path_format(&usual, "https://%s.blob.%s", login.account ? login.account : "",
                            login.suffix ? login.suffix : "core.windows.net"));
    const char *endpoint = login.endpoint ? login.endpoint : usual.text;
    if (login.token && !login.key) return add_token(url, endpoint, login.token, out);
    /* rclone 1.60 wants a domain here and later releases a URL, so the usual endpoint is left
     * unset. */
    if (!strstr(endpoint, ".blob.core.windows.net"))
        STW_TRY(set_default(out, "RCLONE_AZUREBLOB_ENDPOINT", endpoint));
    if (login.key) return set(out, "RCLONE_AZUREBLOB_KEY", login.key);
    /* Later releases prefer ENV_AUTH, which includes a managed identity. 1.60 has only USE_MSI. */
    STW_TRY(set(out, "RCLONE_AZUREBLOB_ENV_AUTH", "true"));
    STW_TRY(set(out, "RCLONE_AZUREBLOB_USE_MSI", "true"));
    return set_default(out, "RCLONE_AZUREBLOB_MSI_CLIENT_ID", variable("AZURE_CLIENT_ID", NULL));
}

static stw_status *add_azure(const stw_url *url, stw_names *out) {
    char *text;
    STW_TRY(stw_copy_text(variable("AZURE_STORAGE_CONNECTION_STRING", ""), &text));
    stw_status *status = add_login(url, choose_login(url, text), out);
    free(text);
    return status;
}

/* ---- Every cloud ---- */

static stw_status *add_common(stw_names *out) {
    static const char *const defaults[][2] = {
        /* Or else an upload would create a missing bucket. */
        {"RCLONE_S3_NO_CHECK_BUCKET", "true"},
        {"RCLONE_GCS_NO_CHECK_BUCKET", "true"},
        {"RCLONE_AZUREBLOB_NO_CHECK_CONTAINER", "true"},
        /* The caller retries. Low-level retries multiply: 2 gives a request to S3 up to 6 tries. */
        {"RCLONE_RETRIES", "1"},
        {"RCLONE_LOW_LEVEL_RETRIES", "2"},
        {"RCLONE_CONTIMEOUT", "10s"},
        {"RCLONE_TIMEOUT", "30s"}, /* of silence, so a slow transfer goes on */
    };
    for (size_t i = 0; i < STW_COUNT(defaults); i++)
        STW_TRY(set_default(out, defaults[i][0], defaults[i][1]));
    return set(out, "RCLONE_ASK_PASSWORD", "false");
}

static stw_status *add_cloud(const stw_url *url, stw_names *out) {
    /* Any other variable would override the remote's own settings. This only adds certificates. */
    if (url->cloud == STW_NAMED_REMOTE)
        return set_default(out, "SSL_CERT_FILE", variable("AWS_CA_BUNDLE", NULL));
    /* rclone's configuration file is of no use here, and it may need a password. */
    STW_TRY(set_default(out, "RCLONE_CONFIG", "/dev/null"));
    if (url->cloud == STW_S3) return add_s3(out);
    return url->cloud == STW_GOOGLE ? add_google(out) : add_azure(url, out);
}

stw_status *stw_rclone_environment(const stw_url *url, stw_names *out) {
    for (char **entry = environ; entry && *entry; entry++)
        if (is_inherited(*entry)) STW_TRY(stw_names_add(out, *entry));
    STW_TRY(add_common(out));
    STW_TRY(add_cloud(url, out));
    STW_TRY(STW_RESERVE(out, 1));
    out->items[out->count] = NULL;
    return NULL;
}
