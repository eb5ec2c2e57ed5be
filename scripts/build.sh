#!/usr/bin/env bash
# Configures and builds: scripts/build.sh DIRECTORY [CMAKE OPTION...]
set -euo pipefail
cd "$(dirname "$0")/.."

echo "Building in $1/"
scripts/quietly.sh cmake -S . -G Ninja -B "$@"
build=(cmake --build "$1" -j "${JOBS:-$(nproc)}")

# On a terminal Ninja's progress is one line. In a log it would be hundreds.
if [[ -t 1 ]]; then exec "${build[@]}"; fi
"${build[@]}" | sed -uE '/^(\[[0-9]+\/[0-9]+\] |ninja: no work)/d'
