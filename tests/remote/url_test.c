#include "remote/url.h"

#include <string.h>

#include "support/test.h"

static void check(const char *given, stw_cloud cloud, const char *account, const char *path) {
    stw_url url;
    assert_ok(stw_url_parse(given, &url));
    assert_string_equal(url.text.text, given);
    assert_int_equal(url.cloud, cloud);
    assert_string_equal(url.account, account);
    assert_string_equal(url.path.text, path);
}

static void check_refused(const char *given, const char *cause) {
    stw_url url;
    stw_status *status = stw_url_parse(given, &url);
    assert_null(strstr(stw_status_message(status), "hunter2"));
    assert_error(status, STW_INVALID_ARGUMENT, cause);
}

TEST(each_scheme_gives_its_cloud_and_path) {
    check("s3://b", STW_S3, "", "b");
    check("gs://b/x/y", STW_GOOGLE, "", "b/x/y");
    check("az://c/x", STW_AZURE, "", "c/x");
    check("abfs://c@me.dfs.core.windows.net", STW_AZURE, "me", "c");
    check("abfss://c@me.dfs.core.windows.net/x", STW_AZURE, "me", "c/x");
    check("wasb://c@me.blob.core.windows.net/x", STW_AZURE, "me", "c/x");
    check("wasbs://c@me.blob.core.windows.net/x", STW_AZURE, "me", "c/x");
    check("https://me.blob.core.windows.net/c/x", STW_AZURE, "me", "c/x");
    check("rclone://my-nas/b/x", STW_NAMED_REMOTE, "my-nas", "b/x");
    check("rclone://nas//b/x", STW_NAMED_REMOTE, "nas", "/b/x");
}

TEST(a_path_is_literal) {
    check("s3://b/-a '\"$x,y:z@*?%20#/.../é", STW_S3, "", "b/-a '\"$x,y:z@*?%20#/.../é");
    check("az://c/why?", STW_AZURE, "", "c/why?");
}

TEST(spare_slashes_are_dropped) {
    stw_url url;
    assert_ok(stw_url_parse("s3://b//x///y/", &url));
    assert_string_equal(url.text.text, "s3://b/x/y");
    assert_string_equal(url.path.text, "b/x/y");
}

TEST(a_bad_url_is_refused_with_its_cause) {
    check_refused("s3://", "no bucket");
    check_refused("s3:///x", "no bucket");
    check_refused("rclone://nas//", "no bucket");
    check_refused("https://me.blob.core.windows.net/", "no bucket");
    check_refused("s3://b/x/..", "'..'");
    check_refused("s3://./x", "'..'");
    check_refused("s3://b/x\ny", "control character");
    check_refused("https://example.com/b", "AWS_ENDPOINT_URL");
    check_refused("abfs://c/x", "CONTAINER@ACCOUNT");
    check_refused("rclone://--config/x", "name of a remote");
    check_refused("rclone://:local/x", "colon");
    check_refused(text("rclone://%0300d/x", 0), "too long");
}

TEST(a_secret_is_refused_and_not_repeated) {
    check_refused("ftp://me:hunter2@host/x", "use s3://, gs://");
    check_refused("s3://me:hunter2@b/x", "secret");
    check_refused("s3://me:hunter2/more@b/x", "secret");
    check_refused("gs://hunter2@b/x", "environment");
    check_refused("rclone://nas,pass=hunter2/x", "name of a remote");
    check_refused("az://c?sig=hunter2", "SAS");
    check_refused("https://me.blob.core.windows.net/c/../x?sv=1&sig=hunter2", "SAS");
}

RUN_TESTS(CASE(each_scheme_gives_its_cloud_and_path), CASE(a_path_is_literal),
          CASE(spare_slashes_are_dropped), CASE(a_bad_url_is_refused_with_its_cause),
          CASE(a_secret_is_refused_and_not_repeated))
