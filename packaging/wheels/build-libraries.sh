#!/bin/sh
# Usage: build-libraries.sh SOURCES FOLDER
# Builds static libevent and Jansson with FOLDER/cc, and installs them in FOLDER.
set -eu
sources=$(realpath "$1")
out=$(realpath "$2")

build() {
    library=$1
    shift
    rm -rf "$out/build"
    CFLAGS="-O2 -w -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fstack-clash-protection -ffile-prefix-map=$sources/=" \
        cmake --log-level=ERROR -Wno-dev -Wno-deprecated -G Ninja -S "$sources/$library" -B "$out/build" \
        -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_C_COMPILER="$out/cc" -DCMAKE_BUILD_TYPE=None \
        -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DCMAKE_INSTALL_PREFIX="$out" -DCMAKE_INSTALL_LIBDIR=lib \
        -DCMAKE_POLICY_VERSION_MINIMUM=3.5 --no-warn-unused-cli "$@" >/dev/null
    ninja --quiet -C "$out/build"
    cmake --install "$out/build" >/dev/null
    rm -rf "$out/build"
}

build libevent -DEVENT__LIBRARY_TYPE=STATIC -DEVENT__DISABLE_OPENSSL=ON -DEVENT__DISABLE_MBEDTLS=ON \
    -DEVENT__DISABLE_TESTS=ON -DEVENT__DISABLE_REGRESS=ON -DEVENT__DISABLE_SAMPLES=ON -DEVENT__DISABLE_BENCHMARK=ON
build jansson -DJANSSON_BUILD_DOCS=OFF -DJANSSON_EXAMPLES=OFF -DJANSSON_WITHOUT_TESTS=ON
