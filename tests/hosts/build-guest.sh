#!/bin/sh
# Builds, in the folder $1, what the guest machines and the OCI container start from: a minimal
# Debian 13 as a folder (root/) and as a disk (root.img), and the kernels of Debian 12 and 13.
# The kernels are only unpacked. They have NVMe and ext4 built in, so they need no initrd.
# Of their modules the guests get only overlayfs, which `mounts` and the container engines need.
# Debian 13's kernel package is kept whole, for `hutch setup microvm`.
set -eu
out=$(realpath -m "$1")
rm -rf --one-file-system "$out"
mkdir -p "$out"

packages=python3,systemd,systemd-sysv,dbus,dbus-user-session,libpam-systemd,apparmor
packages=$packages,procps,mount,kmod,passwd,iproute2,ca-certificates,tzdata,netbase,docker.io,docker-cli
packages=$packages,podman,crun,uidmap,qemu-system-x86,squashfs-tools

# Runs inside the new system, while its apt still works.
cat >"$out/finish.sh" <<'INSIDE'
set -eu
useradd --create-home --uid 1000 tester
systemctl --quiet disable docker.service docker.socket containerd.service
find /etc/systemd -name 'podman*' -type l -delete
mkdir /payload /kernels
cd /kernels
sed s/trixie/bookworm/ /etc/apt/sources.list >/etc/apt/sources.list.d/older.list
apt-get -qq update
for release in bookworm trixie; do
    package=$(apt-cache depends "linux-image-cloud-amd64/$release" | sed -n 's/.*Depends: //p')
    apt-get -qq -o APT::Sandbox::User=root download "$package"
    dpkg-deb --fsys-tarfile "$package"_*.deb | tar -x --wildcards './boot/vmlinuz-*' '*/overlay.ko*'
    mv boot/vmlinuz-* "vmlinuz-$release"
    version=${package#linux-image-}
    mkdir -p "/lib/modules/$version"
    find . -name 'overlay.ko*' -exec mv {} "/lib/modules/$version" ';'
    depmod "$version" 2>/dev/null
done
mv "$package"_*.deb /usr/src/linux-image.deb
rm -rf ./*.deb boot lib usr /etc/apt/sources.list.d/older.list
INSIDE

mmdebstrap --quiet --variant=apt --include="$packages" \
    --customize-hook="chroot \"\$1\" sh <'$out/finish.sh'" trixie "$out/root"
mv "$out"/root/kernels/* "$out"
rmdir "$out/root/kernels"
# The kernel names disks in the order in which they answer, but it can find a partition by its id.
truncate -s 2049M "$out/root.img"
printf 'label-id: 0x68757463\nstart=1MiB\n' | sfdisk --quiet "$out/root.img"
mke2fs -q -F -t ext4 -E offset=1048576 -d "$out/root" "$out/root.img" 2G
touch "$out/done"
