#!/usr/bin/env bash
# Builds and runs the libFuzzer targets of tests/fuzz, one after another.
#   FUZZ_TARGETS   which, such as "table bundle"; all by default
#   FUZZ_SECONDS   how long each runs; 600 by default. With 0 they are only built.
# Each keeps its corpus, its log and any failing input in <build>-fuzz/fuzz/NAME.
set -euo pipefail
cd "$(dirname "$0")/.."

build=$(realpath -m "${BUILD:-build}-fuzz")
read -r -a targets <<<"${FUZZ_TARGETS:-}"
((${#targets[@]})) || mapfile -t targets < <(basename -s _fuzz.c tests/fuzz/*_fuzz.c)
targets=("${targets[@]%_fuzz}")

cmake -S . -B "$build" -G Ninja --log-level=WARNING -DCMAKE_C_COMPILER=clang -DTENSORFLOW_ROOT= \
    -DSTEWARD_TESTS=ON -DSTEWARD_SANITIZE=fuzzer
cmake --build "$build" -j "${JOBS:-$(nproc)}" --target "${targets[@]/%/_fuzz}"
[[ ${FUZZ_SECONDS:-} != 0 ]] || exit 0

failed=0
for target in "${targets[@]}"; do
    work=$build/fuzz/$target
    mkdir -p "$work/corpus"
    if STEWARD_FUZZ_CORPUS=$work/corpus env -C "$work" "$build/tests/${target}_fuzz" corpus \
        -max_total_time="${FUZZ_SECONDS:-600}" -timeout=10 -rss_limit_mb=1024 \
        -malloc_limit_mb=64 >"$work/log" 2>&1; then
        echo "$target: no finding. $(grep DONE "$work/log")"
    else
        tail -n 60 "$work/log"
        echo "$target: FAILED. The input and the log are in $work" >&2
        failed=1
    fi
done
exit "$failed"
