#!/bin/sh
# Builds, in the folder $1, a small Debian 13 for aarch64: its kernel (vmlinuz) and its files (root/).
# The packages are only unpacked, since this machine cannot run their scripts. The kernel has NVMe and ext4
# built in, so it needs no initrd. Of its modules the machine keeps only overlayfs, which `mounts` needs.
set -eu
out=$(realpath -m "$1")
rm -rf --one-file-system "$out"
mkdir -p "$out"

packages=base-files,base-passwd,coreutils,dash,grep,sed,mount,util-linux,iproute2,procps,kmod,libc-bin
packages=$packages,python3,libseccomp2,libstdc++6,netbase,tzdata,linux-image-cloud-arm64
mmdebstrap --quiet --variant=extract --architectures=arm64 --include="$packages" trixie "$out/root"

cd "$out/root"
mv boot/vmlinuz-* ../vmlinuz
find usr/lib/modules -name 'overlay.ko*' -exec mv {} overlay.ko.xz ';'
rm -rf usr/lib/modules usr/share/doc usr/share/locale usr/share/man var/cache/apt
mkdir -p payload home/tester
chown 1000:1000 home/tester
cp usr/share/base-passwd/passwd.master etc/passwd
cp usr/share/base-passwd/group.master etc/group
echo 'tester:*:1000:1000::/home/tester:/bin/sh' >>etc/passwd
echo 'tester:*:1000:' >>etc/group
echo '127.0.0.1 localhost' >etc/hosts
