# shellcheck shell=bash
# Libraries for another system, from Debian's archive. They go under build/, and the host's packages are left alone.

downloads=$PWD/build/debian

release_name() { sed -n 's/^VERSION_CODENAME=//p' /etc/os-release; }

# apt-get with lists of its own: of sources, and of packages for Arm.
other_apt() {
    local options=(-qq -o Dir::State="$downloads/state" -o Dir::State::status=/dev/null -o Dir::Cache="$downloads/cache"
                   -o Dir::Etc::sourcelist="$downloads/sources.list" -o Dir::Etc::sourceparts=- -o Debug::NoLocking=1
                   -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)")
    if [[ ! -e $downloads/listed ]]; then
        mkdir -p "$downloads"/{state/lists,cache/archives}/partial
        # shellcheck disable=SC2016
        apt-get indextargets --format '$(REPO_URI) $(RELEASE) main' 'Origin: Debian' 'Identifier: Packages' | sort -u |
            sed 's/.*/deb &\ndeb-src &/' >"$downloads/sources.list"
        [[ -s $downloads/sources.list ]] || { echo "This needs Debian, after apt-get update" >&2 && exit 1; }
        apt-get "${options[@]}" update
        touch "$downloads/listed"
    fi
    apt-get "${options[@]}" "$@"
}

# unpack_for_arm FOLDER PACKAGE...: those packages and all that they need.
unpack_for_arm() {
    local folder=$1 package link
    shift
    [[ $(cat "$folder/packages" 2>/dev/null) != "$*" ]] || return 0
    other_apt install --download-only --no-install-recommends "$@"
    for package in "$downloads"/cache/archives/*.deb; do dpkg-deb --extract "$package" "$folder"; done
    find "$folder" -lname '/*' | while read -r link; do ln -sfnr "$folder$(readlink "$link")" "$link"; done
    echo "$*" >"$folder/packages"
}

# fetch_source PACKAGE[/RELEASE]: unpacks it as $downloads/sources/PACKAGE/tree, once.
fetch_source() {
    local source=$downloads/sources/${1%/*}
    [[ ! -d $source/tree ]] || return 0
    mkdir -p "$source"
    (cd "$source" && other_apt source --download-only "$1" && dpkg-source -q -x ./*.dsc tree)
}

# library SYSTEM PACKAGE[/RELEASE] FOLDER [OPTION...]: builds the CMake project in that folder of a source package, and
# installs it in $libraries, once.
# shellcheck disable=SC2154
library() {
    local system=$1 wanted=$2 package=${2%/*} folder=$3 source=$downloads/sources/${2%/*}
    shift 3
    [[ ! -e $libraries/licenses/$package ]] || return 0
    echo "Building $package for $system"
    fetch_source "$wanted"
    quietly "$source/$system.log" cmake -G Ninja -S "$source/tree/$folder" -B "$source/$system" -Wno-dev \
        --toolchain "$PWD/cmake/cross/$system.cmake" -DFOVEA_LIBRARIES="$libraries" -DCMAKE_PREFIX_PATH=/ \
        -DCMAKE_INSTALL_PREFIX="$libraries" -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_BUILD_TYPE=Release \
        -DBUILD_SHARED_LIBS=OFF -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DBUILD_TESTING=OFF \
        -DCMAKE_CXX_COMPILER=c++ -DCMAKE_CXX_COMPILER_FORCED=ON "$@" # some ask for C++, and use none
    quietly "$source/$system.log" cmake --build "$source/$system" --target install
    install -D -m 644 "$source/tree/debian/copyright" "$libraries/licenses/$package/copyright"
}

# What ONNX and the command need.
basic_libraries() {
    library "$1" protobuf-c build-cmake -DBUILD_PROTOC=OFF
    library "$1" jansson . -DJANSSON_{BUILD_DOCS,EXAMPLES}=OFF -DJANSSON_WITHOUT_TESTS=ON
}
