#!/bin/bash
# Fails if the library lacks or has changed a function or a type of a release. What it adds is fine.
#
# usage: compare_abi.sh RELEASE_FOLDER LIBRARY
set -euo pipefail
here=$(dirname "$0")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$here/describe_abi.sh" "$2" >"$scratch/today.abi"
grep -q "<data-member" "$scratch/today.abi" || { echo "$2 has no debugging information" >&2; exit 1; }
abidiff --no-added-syms --suppressions "$here/growth.abignore" "$1/libfovea.abi" "$scratch/today.abi"
