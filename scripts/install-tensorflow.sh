#!/usr/bin/env bash
# Installs requirements.txt into .deps/venv, and links .deps/tensorflow to the wheel's folder.
set -euo pipefail
cd "$(dirname "$0")/.."

venv=.deps/venv
cmp -s requirements.txt "$venv/installed.txt" && [[ -d .deps/tensorflow/include ]] && exit 0

echo "Installing TensorFlow and TensorBoard into $venv (about 2 GB)"
python3 -m venv "$venv"
"$venv/bin/pip" install --quiet --disable-pip-version-check --requirement requirements.txt
packages=$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
ln -sfnr "$packages/tensorflow" .deps/tensorflow
cp requirements.txt "$venv/installed.txt"
