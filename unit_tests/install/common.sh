# shellcheck shell=bash disable=SC2034
# Sourced by each test, whose arguments are the source tree, the build tree and the folder of libraries.
set -euxo pipefail
source=$1 build=$2 libdir=$3
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset FOVEA_PLUGIN_PATH LD_LIBRARY_PATH

# holds TEXT PATTERN
holds() { grep -Eq -- "$2" <<<"$1"; }
lacks() { ! holds "$@"; }
