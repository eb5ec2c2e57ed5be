#!/usr/bin/env bash
# Installs the missing Debian packages of the groups that its arguments name.
set -euo pipefail

declare -A groups=(
    [core]="build-essential cmake ninja-build pkg-config protobuf-c-compiler libprotobuf-c-dev
            libisal-dev libsnappy-dev libjansson-dev libpng-dev zlib1g-dev"
    [cli]="libcsv-dev libzip-dev zlib1g-dev"
    [tensorflow]="python3 python3-venv"
    [demo]="dataset-fashion-mnist"
    [test]="git iproute2 util-linux shellcheck libcmocka-dev"
    [storage]="rclone"
    [mpi]="openmpi-bin libopenmpi-dev"
    # Not pocl-opencl-icd, with which each mpirun on the machine would load PoCL and lose SIGUSR1.
    [opencl]="ocl-icd-opencl-dev libpocl2"
    [mpich]="mpich libmpich-dev"
    [package]="dpkg-dev file"
    [wheel]="python3 python3-venv"
    [clang]="clang"
    [fuzz]="clang libclang-rt-dev"
    [fresh]="debootstrap git rsync"
    [lint]="clang clang-format clang-tidy git shellcheck"
)

wanted=()
for group in "$@"; do
    read -r -d '' -a packages <<<"${groups[$group]}" || true
    wanted+=("${packages[@]}")
done

if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu. Install your system's equivalents of: ${wanted[*]}" >&2
    exit 0
fi

missing=()
for package in "${wanted[@]}"; do
    state=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null || true)
    [[ $state == installed* ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

as_root=()
((EUID == 0)) || as_root=(sudo)
echo "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
quietly=$(dirname "$0")/quietly.sh
"$quietly" "${as_root[@]}" apt-get update -q
"$quietly" "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qy --no-install-recommends "${missing[@]}"
