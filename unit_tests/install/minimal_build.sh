#!/bin/bash
# The static build needs only libc and libm, and runs in the caller's arena. Unoptimised, to compile quickly.
# shellcheck source=unit_tests/install/common.sh
. "$(dirname "$0")/common.sh"

cmake -C "$source/cmake/minimal.cmake" -S "$source" -B build -DCMAKE_BUILD_TYPE=None -DCMAKE_INSTALL_LIBDIR=lib
cmake --build build --parallel 2
cmake --install build --prefix prefix
read -ra flags <<<"$(PKG_CONFIG_PATH=prefix/lib/pkgconfig pkg-config --cflags --libs fovea)"
cc "$source/examples/embedded.c" "${flags[@]}" -o embedded

holds "$(./embedded)" '^([2-9]|[1-9][0-9]+) tiles; pixel \(200, 100\) is 304.0$'
test "$(readelf -d embedded | grep -o '\[lib.*\.so' | sort | tr -d '\n')" = "[libc.so[libm.so"
lacks "$(nm --undefined-only embedded)" 'pthread_|dlopen|dladdr|thrd_|mtx_'

mkdir project
cat >project/CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.22)
project(Embedded C)
find_package(Fovea REQUIRED)
add_executable(embedded "$source/examples/embedded.c")
target_link_libraries(embedded PRIVATE Fovea::cpu Fovea::fovea)
END
cmake -S project -B project/build -DCMAKE_PREFIX_PATH="$scratch/prefix"
cmake --build project/build
project/build/embedded
