#!/usr/bin/env bash
# Installs an S3 server for the tests, and a newer rclone than Debian's, into .deps/storage.
set -euo pipefail
cd "$(dirname "$0")/.."

prefix=$PWD/.deps/storage
[[ -x $prefix/bin/minio && -x $prefix/bin/rclone ]] && exit 0

command -v micromamba >/dev/null || {
    echo "This needs micromamba. Install it, or put minio and rclone into .deps/storage/bin." >&2
    exit 1
}
echo "Installing MinIO and rclone into .deps/storage"
micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge minio-server rclone
