#!/usr/bin/env bash
# Runs a command, and shows its output only if it fails.
output=$("$@" 2>&1) && exit
status=$?
echo "$output" >&2
exit "$status"
