#!/usr/bin/env bash
# Makes the wheel, with the libraries that it needs inside: scripts/build-wheel.sh OUTPUT
set -euo pipefail
shopt -s inherit_errexit
output=$(realpath -m "${1:?usage: $0 OUTPUT}")
cd "$(dirname "$0")/.."
umask 022
scripts/install-packages.sh core wheel

# The tools have their own environment, so that a wheel takes no download of TensorFlow.
tools=$PWD/.deps/wheel
if ! cmp -s requirements-wheel.txt "$tools/installed.txt"; then
    echo "Installing the tools for the wheel into .deps/wheel"
    python3 -m venv "$tools"
    "$tools/bin/python" -m pip install --quiet --disable-pip-version-check \
        --requirement requirements-wheel.txt
    cp requirements-wheel.txt "$tools/installed.txt"
fi

tool() {
    PATH=$tools/bin:$PATH scripts/quietly.sh "$tools/bin/python" -m "$@"
}

# Prints the Debian package of a bundled library, whose name is as libsnappy-0123abcd.so.1.1.9.
package_of() {
    local owner
    owner=$(dpkg-query --search "/*lib/*/$(sed -E 's/-[0-9a-f]{8}\.so/.so/' <<<"$1")") ||
        { echo "$1 is not from a Debian package, so its licence is unknown" >&2 && exit 1; }
    echo "${owner%%:*}"
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

echo "Building the wheel"
tool pip wheel --no-deps --no-index --no-build-isolation --wheel-dir "$scratch/plain" .
tool auditwheel repair --wheel-dir "$scratch/bundled" "$scratch"/plain/*.whl

tool wheel unpack --dest "$scratch/files" "$scratch"/bundled/*.whl
metadata=$(echo "$scratch"/files/*/*.dist-info)
for library in "$scratch"/files/*/*.libs/*; do
    package=$(package_of "${library##*/}")
    install -D --mode=644 "/usr/share/doc/$package/copyright" "$metadata/licenses/$package.txt"
done

mkdir -p "$output"
rm -f "$output"/steward_training-*.whl # pip refuses a pattern that matches two
tool wheel pack --dest-dir "$output" "$scratch"/files/*
ls "$output"/steward_training-*.whl
