#!/bin/bash
# Prints the binary interface of a library, as far as the public headers show it.
#
# usage: describe_abi.sh LIBRARY
set -euo pipefail
abidw --headers-dir "$(dirname "$0")/../../core/include/fovea" --drop-private-types \
    --drop-undefined-syms --no-corpus-path --no-comp-dir-path --no-elf-needed --no-show-locs --no-parameter-names \
    --short-locs "$1"
