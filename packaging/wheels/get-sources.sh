#!/bin/sh
# Usage: get-sources.sh FOLDER
# Unpacks the source of libevent and Jansson, with Debian's security patches, from the archives that this
# machine's apt uses. Debian's own static libraries need a newer glibc than a manylinux wheel may.
# apt gets settings and lists of its own here, so this needs no root and changes nothing outside FOLDER.
set -eu
rm -rf "$1"
mkdir -p "$1/apt/lists/partial" "$1/apt/sources.list.d"
cd "$1"

for file in /etc/apt/sources.list /etc/apt/sources.list.d/debian.sources /etc/apt/sources.list.d/ubuntu.sources; do
    [ ! -f "$file" ] || sed -E 's/^(Types: )?deb( .*)?$/\1deb-src\2/; /^Types:/s/deb-src deb-src/deb-src/' \
        "$file" >"apt/sources.list.d/$(basename "$file")"
done

private_apt() {
    apt-get -qq -o Acquire::Retries=3 -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$PWD/apt/sources.list.d" \
        -o Dir::State::Lists="$PWD/apt/lists" -o Dir::Cache="$PWD/apt" -o APT::Sandbox::User="$(id -un)" "$@"
}

private_apt update --error-on=any
private_apt source --download-only libevent jansson
for library in libevent jansson; do
    dpkg-source --no-check --extract "$library"_*.dsc "$library" >/dev/null
done
rm -rf apt ./*_*
