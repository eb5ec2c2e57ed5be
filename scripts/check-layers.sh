#!/usr/bin/env bash
# Checks the private includes of src/ against docs/architecture.md: scripts/check-layers.sh [ROOT]
set -euo pipefail
cd "${1:-$(dirname "$0")/..}/src"

# Lowest first. A folder need not exist.
layers=(base format state summary group remote checkpoint lifecycle session hooks monitored
    supervisor loop tensorflow data cli)
failed=0

# Prints each #include line as "FILE:LINE:#include ...".
includes() {
    grep -rnE --include='*.[ch]' '^#include ' -- * | sort -V
}

# Prints where the first folder includes a private header of one of the others.
includes_between() {
    local IFS='|'
    includes | { grep -E "^$1/[^:]*:[0-9]+:#include \"(${*:2})/" || true; }
}

upward_includes() {
    for ((i = 0; i < ${#layers[@]} - 1; i++)); do includes_between "${layers[@]:i}"; done
}

# Prints a line for each circle. x.c and x.h count as the one file x.
circles() {
    includes | sed -nE 's/^([^:]+)\.[ch]:[0-9]+:#include "([^"]+)\.h".*/\1 \2/p' |
        { LC_ALL=C tsort >/dev/null || true; } 2>&1 |
        awk '/contains a loop/ { printf "%s", end; end = "\n"; next }
             { printf " %s", $2 } END { printf "%s", end }'
}

# Fails the check if anything breaks the rule: report RULE OFFENDERS
report() {
    [[ -n $2 ]] || return 0
    printf '%s\n%s\n' "$1" "$2" >&2
    failed=1
}

report "A folder may include only the folders below it:" "$(upward_includes)"
report "In loop/, only session_adapter.c may include the folders of sessions:" \
    "$(includes_between loop session hooks monitored supervisor | grep -v '^loop/session_adapter\.c:')"
report "Only tensorflow/ may include TensorFlow's headers:" \
    "$(includes | grep -E '#include [<"]tensorflow/c/' | grep -v '^tensorflow/')"
report "The files on each line include each other in a circle:" "$(circles)"
exit "$failed"
