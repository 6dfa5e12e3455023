#!/bin/bash
# The .deb and the tarball each hold a tree that works where it is unpacked.
# shellcheck source=unit_tests/install/common.sh
. "$(dirname "$0")/common.sh"

cpack --config "$build/CPackConfig.cmake" -B .
holds "$(dpkg-deb --field fovea_*.deb Depends)" libc6
dpkg-deb --extract fovea_*.deb deb
mkdir tarball
tar -xf fovea-*.tar.gz -C tarball --strip-components 1
for tree in deb/usr tarball; do
    test -f "$tree/include/fovea/plugin.h"
    test -f "$tree/$libdir/cmake/Fovea/FoveaConfig.cmake"
    holds "$("$tree/bin/fovea" backends)" cpu
done
