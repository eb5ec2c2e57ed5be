#include "remote/url.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

/* Reads what stands between "://" and the next slash, and starts the path with it. */
typedef stw_status *read_host_fn(const char *host, stw_url *url);

static stw_status *refuse(const char *cause) {
    return stw_status_create(STW_INVALID_ARGUMENT, cause);
}

static stw_status *set_account(stw_url *url, const char *name, size_t size) {
    if (size >= sizeof url->account) return refuse("a name in the URL is too long");
    (void)snprintf(url->account, sizeof url->account, "%.*s", (int)size, name);
    return NULL;
}

static stw_status *read_bucket(const char *host, stw_url *url) {
    if (strchr(host, '@'))
        return refuse("the URL has an '@' before its bucket: give keys in the environment");
    return stw_path_format(&url->path, "%s", host);
}

static stw_status *read_azure_host(const char *host, stw_url *url) {
    size_t size = strspn(host, ALPHANUMERIC);
    if (size > 0 && (strcmp(host + size, ".blob.core.windows.net") == 0 ||
                     strcmp(host + size, ".dfs.core.windows.net") == 0))
        return set_account(url, host, size);
    return refuse("the URL's host is not ACCOUNT.blob.core.windows.net or "
                  "ACCOUNT.dfs.core.windows.net: for an S3 server, write s3://BUCKET/PATH and set "
                  "AWS_ENDPOINT_URL");
}

static stw_status *read_container_at_host(const char *host, stw_url *url) {
    const char *at = strchr(host, '@');
    if (!at || at == host)
        return refuse("the URL must start with CONTAINER@ACCOUNT: or write az://CONTAINER/PATH");
    STW_TRY(read_azure_host(at + 1, url));
    return stw_path_format(&url->path, "%.*s", (int)(at - host), host);
}

/* rclone would take anything else for a connection string, a backend or an option. */
static stw_status *read_remote(const char *host, stw_url *url) {
    if (strspn(host, ALPHANUMERIC "_") == 0 || host[strspn(host, ALPHANUMERIC "_.+@ -")])
        return refuse("the URL does not start with the name of a remote: see `rclone listremotes`");
    return set_account(url, host, strlen(host));
}

typedef struct scheme {
    const char *prefix;
    stw_cloud cloud;
    read_host_fn *read_host;
} scheme;

static const scheme schemes[] = {
    {"s3://", STW_S3, read_bucket},
    {"gs://", STW_GOOGLE, read_bucket},
    {"az://", STW_AZURE, read_bucket},
    {"abfs://", STW_AZURE, read_container_at_host},
    {"abfss://", STW_AZURE, read_container_at_host},
    {"wasb://", STW_AZURE, read_container_at_host},
    {"wasbs://", STW_AZURE, read_container_at_host},
    {"https://", STW_AZURE, read_azure_host},
    {"rclone://", STW_NAMED_REMOTE, read_remote},
};

static const scheme *find_scheme(const char *text) {
    for (size_t i = 0; i < STW_COUNT(schemes); i++)
        if (strncmp(text, schemes[i].prefix, strlen(schemes[i].prefix)) == 0) return &schemes[i];
    return NULL;
}

/* No message may show a URL that has not passed this check. */
static stw_status *check_printable(const char *rest, stw_cloud cloud) {
    for (const unsigned char *c = (const unsigned char *)rest; *c; c++)
        if (*c < ' ' || *c == 0x7f) return refuse("the URL has a control character: take it out");
    if (rest[strcspn(rest, ":/")] == ':')
        return refuse("the URL has a colon before its path, as for a secret or a port: give keys "
                      "and endpoints in the environment, or in a remote of rclone's");
    const char *query = strchr(rest, '?');
    if (query && stw_query_has_secret(query, strlen(query)))
        return refuse(
            cloud == STW_AZURE
                ? "the URL has a SAS token, which logs would show: give it in "
                  "AZURE_STORAGE_SAS_TOKEN"
                : "the URL has a secret, which logs would show: give it in the environment");
    return NULL;
}

static stw_status *append(stw_path *path, const char *separator, const char *part, size_t size) {
    stw_path start = *path;
    return stw_path_format(path, "%s%s%.*s", start.text, separator, (int)size, part);
}

static stw_status *read_segments(const char *rest, stw_url *url) {
    bool is_absolute = url->cloud == STW_NAMED_REMOTE && strncmp(rest, "//", 2) == 0;
    if (is_absolute) STW_TRY(append(&url->text, "/", "", 0));
    for (rest += strspn(rest, "/"); *rest; rest += strspn(rest, "/")) {
        size_t size = strcspn(rest, "/");
        STW_TRY(append(&url->text, "/", rest, size));
        STW_TRY(append(&url->path, is_absolute || url->path.text[0] ? "/" : "", rest, size));
        rest += size;
    }
    return NULL;
}

static stw_status *check_path(const stw_url *url) {
    if (!url->path.text[0])
        return stw_status_format(STW_INVALID_ARGUMENT, "'%s' names no bucket: add one",
                                 url->text.text);
    stw_path fenced;
    STW_TRY(stw_path_format(&fenced, "/%s/", url->path.text));
    if (!strstr(fenced.text, "/./") && !strstr(fenced.text, "/../")) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "'%s' has '.' or '..' in its path: write it without them",
                             url->text.text);
}

stw_status *stw_url_parse(const char *text, stw_url *out) {
    const scheme *kind = find_scheme(text);
    if (!kind)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "'%.*s://' is no kind of URL that Steward knows: use s3://, "
                                 "gs://, az://, abfs[s]://, wasb[s]://, Azure's https:// or "
                                 "rclone://",
                                 (int)strspn(text, ALPHANUMERIC "+.-"), text);
    const char *rest = text + strlen(kind->prefix);
    STW_TRY(check_printable(rest, kind->cloud));
    size_t host_size = strcspn(rest, "/");
    if (host_size == 0)
        return stw_status_format(STW_INVALID_ARGUMENT, "the URL names no %s after '%s': add one",
                                 kind->cloud == STW_NAMED_REMOTE ? "remote" : "bucket",
                                 kind->prefix);
    *out = (stw_url){.cloud = kind->cloud};
    STW_TRY(stw_path_format(&out->text, "%s%.*s", kind->prefix, (int)host_size, rest));
    STW_TRY(kind->read_host(out->text.text + strlen(kind->prefix), out));
    STW_TRY(read_segments(rest + host_size, out));
    return check_path(out);
}
