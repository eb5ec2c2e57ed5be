#!/usr/bin/env bash
# Configures and builds: scripts/build.sh DIRECTORY [CMAKE OPTION...]
# BUILD_TARGET names one target to build in place of all.
set -euo pipefail
cd "$(dirname "$0")/.."

echo "Building in $1/"
scripts/quietly.sh cmake -S . -G Ninja -B "$@"
build=(cmake --build "$1" --target "${BUILD_TARGET:-all}" -j "${JOBS:-$(nproc)}")

# On a terminal Ninja's progress is one line. In a log it would be hundreds.
if [[ -t 1 ]]; then exec "${build[@]}"; fi
"${build[@]}" | sed -uE '/^(\[[0-9]+\/[0-9]+\] |ninja: no work)/d'
