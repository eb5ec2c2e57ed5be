#!/usr/bin/env bash
# Fails if a folder of src/ includes a private header of a folder above it.
set -euo pipefail
cd "$(dirname "$0")/../src"

layers=(base format state summary checkpoint lifecycle session hooks monitored supervisor loop tensorflow data cli)
failed=0
for ((i = 0; i < ${#layers[@]} - 1; i++)); do
    above=$(IFS='|' && echo "${layers[*]:i+1}")
    if grep -rnsE "#include \"($above)/" "${layers[i]}"; then failed=1; fi
done
if grep -rn --exclude-dir=tensorflow '#include [<"]tensorflow/c/' .; then failed=1; fi

((failed == 0)) || echo "These includes break the layers of docs/architecture.md." >&2
exit "$failed"
