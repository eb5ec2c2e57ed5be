#!/usr/bin/env bash
# Installs PyTorch and requirements-frameworks.txt into .deps/frameworks.
set -euo pipefail
cd "$(dirname "$0")/.."

prefix=$PWD/.deps/frameworks
torch=2.14.1
wanted=$(echo "torch $torch" | cat - requirements-frameworks.txt)
[[ -f $prefix/installed.txt && $(<"$prefix/installed.txt") == "$wanted" ]] && exit 0

# PyPI's PyTorch brings several gigabytes of CUDA with it, and conda-forge's need not.
command -v micromamba >/dev/null || {
    echo "This needs micromamba. Install it, or name a Python that has PyTorch and" \
        "requirements-frameworks.txt: make FRAMEWORKS_PYTHON=PATH" >&2
    exit 1
}
echo "Installing PyTorch and JAX into .deps/frameworks (about 3 GB)"
micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "pytorch=$torch=cpu*" pip
"$prefix/bin/python" -m pip install --quiet --disable-pip-version-check --root-user-action=ignore \
    --requirement requirements-frameworks.txt
echo "$wanted" >"$prefix/installed.txt"
