#!/usr/bin/env bash
# replay.sh TARGET CASES [FILTER...]: gives the target each line of CASES that is not a comment. Escapes such as \x00
# stand for bytes, and the filter turns a line into a file.
set -euo pipefail
target=$1 cases=$2 filter=("${@:3}")
grep -v '^#' "$cases" | while IFS= read -r line; do
    echo "$line"
    printf %b "$line" | "${filter[@]:-cat}" | "$target"
done
