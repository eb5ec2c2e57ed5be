#!/usr/bin/env bash
# Makes the source tarball, and Debian packages of a finished build: scripts/package.sh BUILD OUTPUT
set -euo pipefail
build=$(realpath "$1")
output=$(realpath -m "$2")
cd "$(dirname "$0")/.."
umask 022

name=steward-$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$build/CMakeCache.txt")
mkdir -p "$output"
tar --create --gzip --file "$output/$name.tar.gz" --transform "s,^,$name/," \
    --sort=name --owner=0 --group=0 --numeric-owner \
    --exclude=__pycache__ --exclude='*.egg-info' --exclude=python/build \
    .ci .clang-format .clang-tidy .gitignore CHANGELOG.md CMakeLists.txt CONTRIBUTING.md Makefile \
    README.md pyproject.toml requirements*.txt \
    bench cmake completions docs examples include man proto python scripts src tests

scripts/quietly.sh cpack --config "$build/CPackConfig.cmake" -B "$output"
rm -r "$output/_CPack_Packages"
ls "$output"/*.deb "$output/$name.tar.gz"
