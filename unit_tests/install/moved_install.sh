#!/bin/bash
# Installs, moves the tree, and builds a plugin and two programs against it.
# shellcheck source=unit_tests/install/common.sh
. "$(dirname "$0")/common.sh"

cmake --install "$build" --prefix first
mv first moved
prefix=$scratch/moved
fovea=$prefix/bin/fovea
lacks "$(cat "$prefix/$libdir"/cmake/Fovea/* "$prefix/$libdir"/pkgconfig/*; readelf -d "$fovea" "$prefix/$libdir"/*.so)" \
    "$source|$build|$scratch/first"

cmake -S "$source/examples/plugin" -B toy -DCMAKE_PREFIX_PATH="$prefix"
cmake --build toy
cp -r "$source/unit_tests/install/consumer" .
mv consumer/project.cmake consumer/CMakeLists.txt # under that name, the tests' own build would take it in
cmake -S consumer -B consumer -DCMAKE_PREFIX_PATH="$prefix"
cmake --build consumer
read -ra flags <<<"$(PKG_CONFIG_PATH=$prefix/$libdir/pkgconfig pkg-config --cflags --libs fovea)"
cc -std=c11 -Wall -Wextra -Werror "$source/examples/depthwise.c" "${flags[@]}" -o depthwise
holds "$(LD_LIBRARY_PATH=$prefix/$libdir ./depthwise)" "it is 36"

export FOVEA_PLUGIN_PATH=$scratch/toy/plugins
toy/make_blur_model blur.onnx image.pb
"$fovea" run blur.onnx -i image.pb -o whole.npy
report=$("$fovea" run blur.onnx -i image.pb -o tiled.npy --backend toy --tile 32x32 --json | tr -d ' \n')
holds "$report" '"tiles":6[,}]'
holds "$report" '"placement":\{"toy":[0-9]+\}'
cmp whole.npy tiled.npy
holds "$(consumer/consumer blur.onnx toy)" "^6 tiles, all 2$"

"$fovea" tile blur.onnx --tile 32x32 -o exported.onnx
"$fovea" run exported.onnx -i image.pb -o exported.npy
cmp whole.npy exported.npy

unset FOVEA_PLUGIN_PATH
holds "$("$fovea" run blur.onnx -i image.pb -o none.npy 2>&1 || true)" BoxBlur
test ! -e none.npy
