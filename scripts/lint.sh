#!/usr/bin/env bash
# Runs every linter over the project, or over the named files. It needs a finished build.
set -euo pipefail
cd "$(dirname "$0")/.."

build=${BUILD:-build}
bin=.deps/venv/bin
paths=("$@")

# Prints the files to check that match an extended regular expression.
files() {
    git ls-files --cached --others --exclude-standard -- "${paths[@]}" | { grep -E "$1" || true; }
}

# Runs clang-tidy on the files named on standard input.
tidy() {
    xargs -r -n 4 -P "$(nproc)" clang-tidy --quiet -p "$build" "$@" 2>&1 |
        sed '/warnings\? generated/d'
}

files '\.([ch]|cu)$' | xargs -r clang-format --dry-run --Werror
files '^src/base/status\.c$' | tidy
files '\.c$' | sed '/^src\/base\/status\.c$/d' |
    tidy --extra-arg="-I$PWD/src" --extra-arg="-include$PWD/scripts/analyzer.h"
files '\.py$' | xargs -r "$bin/ruff" format --check --quiet
files '\.py$' | xargs -r "$bin/ruff" check --quiet
files '^(python|examples|bench|scripts)/.*\.py$' | xargs -r "$bin/mypy" --no-error-summary
files '\.sh$|\.bash$|^\.ci/run$' | xargs -r shellcheck
scripts/check-layers.sh
"$bin/python" scripts/api_reference.py | cmp -s - docs/api.md ||
    { echo "docs/api.md is behind the headers. Run: make api" >&2 && exit 1; }
echo "lint: clean"
