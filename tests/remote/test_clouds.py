"""What a stand-in for rclone is given for each cloud."""

import re

import pytest

STAND_IN = """#!/bin/sh
echo "$@" >"$0.arguments"
env >"$0.environment"
[ -z "$COMPLAINT" ] || { echo "$COMPLAINT" >&2; exit 1; }
"""
ACCOUNT = {"AZURE_STORAGE_ACCOUNT": "me"}
HOST = "https://me.blob.core.windows.net"
IDENTITY = {"ACCOUNT": "me", "ENV_AUTH": "true", "USE_MSI": "true"}

# 1.60 does without these.
NEWER = {"gcs-env-auth", "azureblob-env-auth", "azureblob-no-check-container"}


@pytest.fixture
def given(server, tool, tmp_path):
    """Opens a URL, and returns the place and the RCLONE_ variables that the stand-in got."""
    (tmp_path / "rclone").write_text(STAND_IN)
    (tmp_path / "rclone").chmod(0o755)
    server.env = {"PATH": f"{tmp_path}:{server.env['PATH']}", "HOME": server.env["HOME"]}

    def open_url(url, **variables):
        tool(url, "open", **variables)
        arguments = (tmp_path / "rclone.arguments").read_text()
        assert "hunter2" not in arguments
        environment = (tmp_path / "rclone.environment").read_text()
        place = arguments.split()[-1].removesuffix("/.steward-probe/")
        return place, dict(re.findall(r"^RCLONE_(\w+)=(.*)", environment, re.MULTILINE))

    return open_url


def connection(text):
    return {"AZURE_STORAGE_CONNECTION_STRING": text}


def test_s3_takes_the_variables_of_aws_unless_those_of_rclone_are_set(given):
    place, got = given("s3://b/run", AWS_DEFAULT_REGION="r", AWS_CA_BUNDLE="/ca")
    assert place == ":s3:b/run"
    assert (got["S3_PROVIDER"], got["S3_REGION"], got["CA_CERT"]) == ("AWS", "r", "/ca")
    _, got = given("s3://b", AWS_REGION="r", RCLONE_S3_REGION="own", RCLONE_TIMEOUT="9s")
    assert (got["S3_REGION"], got["TIMEOUT"]) == ("own", "9s")


def test_a_named_remote_keeps_its_own_settings(given):
    place, got = given("rclone://nas//b", AWS_ENDPOINT_URL="http://127.0.0.1:1")
    assert place == "nas:/b"
    assert [name for name in got if name.startswith(("S3_", "CONFIG"))] == ["S3_NO_CHECK_BUCKET"]


def test_google_uses_the_default_credentials(given):
    place, got = given("gs://b/run")
    assert place == ":gcs:b/run"
    assert got["GCS_ENV_AUTH"] == got["GCS_BUCKET_POLICY_ONLY"] == "true"


@pytest.mark.parametrize(
    ("url", "variables", "expected"),
    [
        ("az://c/run", ACCOUNT, IDENTITY),
        ("az://c/run", ACCOUNT | {"AZURE_CLIENT_ID": "i"}, IDENTITY | {"MSI_CLIENT_ID": "i"}),
        (f"{HOST}/c/run", {"RCLONE_AZUREBLOB_ACCOUNT": "other"}, IDENTITY),
        (f"{HOST}/c/run", connection("AccountName=other;AccountKey=hunter2"), IDENTITY),
        ("az://c/run", ACCOUNT | {"RCLONE_AZUREBLOB_KEY": "k"}, {"ACCOUNT": "me", "KEY": "k"}),
        (
            "az://c/run",
            {"AZURE_STORAGE_ACCOUNT_NAME": "me", "AZURE_STORAGE_ACCOUNT_KEY": "hunter2"},
            {"ACCOUNT": "me", "KEY": "hunter2"},
        ),
        (
            "az://c/run",
            ACCOUNT | {"AZURE_STORAGE_SAS_TOKEN": "?sig=hunter2"},
            {"ACCOUNT": "me", "SAS_URL": f"{HOST}/c?sig=hunter2"},
        ),
        (
            "az://c/run",
            connection("AccountName=me;AccountKey=hunter2==;EndpointSuffix=core.windows.net"),
            {"ACCOUNT": "me", "KEY": "hunter2=="},
        ),
        (
            "az://c/run",
            connection(f"BlobEndpoint={HOST}/;SharedAccessSignature=sv=1&sig=hunter2"),
            {"SAS_URL": f"{HOST}/c?sv=1&sig=hunter2"},
        ),
    ],
)
def test_azure_signs_in_with_what_it_finds(given, url, variables, expected):
    place, got = given(url, **variables)
    assert place == ":azureblob:c/run"
    ours = {name[10:]: value for name, value in got.items() if name.startswith("AZUREBLOB_")}
    assert ours == expected | {"NO_CHECK_CONTAINER": "true"}


def test_azure_needs_an_account(given, tool):
    assert "set AZURE_STORAGE_ACCOUNT" in tool.fails("az://c", "open")


def test_an_error_repeats_no_secret(given, tool):
    complaint = 'bad key hunter2==\n\tin "https://me:hunter3@host/c?sig=hunter4&sv=1"'
    variables = connection("AccountName=me;AccountKey=hunter2==")
    error = tool.fails("az://c", "open", COMPLAINT=complaint, **variables)
    assert error.endswith('bad key *** in "https://host/c?***&sv=1"\n')


def test_rclone_knows_each_option(server, each_rclone, given, tmp_path):
    names = set(given("s3://b", AWS_REGION="r", AWS_ENDPOINT_URL="e", AWS_CA_BUNDLE="c")[1])
    names |= set(given("gs://b")[1])
    names |= set(given("az://c", **ACCOUNT, AZURE_CLIENT_ID="i")[1])
    names |= set(given("az://c", **ACCOUNT, AZURE_STORAGE_SAS_TOKEN="t")[1])
    names |= set(given("az://c", **connection("AccountName=a;AccountKey=k;BlobEndpoint=e"))[1])
    server.use(each_rclone)
    known = set(re.findall(r"--([\w-]+)", server.rclone("help", "flags").stdout.decode()))
    unknown = {name.lower().replace("_", "-") for name in names} - known
    assert unknown == (NEWER if each_rclone == "debian" else set())
