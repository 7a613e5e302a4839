#!/bin/sh
# Usage: make-compiler.sh ARCHITECTURE GLIBC KERNEL FOLDER
# Writes FOLDER/cc, which is Debian's gcc for that architecture with another glibc and newer kernel headers,
# and FOLDER/meson.ini, a cross file that uses it. GLIBC and KERNEL are conda prefixes.
set -eu
architecture=$1
tools=$1-linux-gnu
glibc=$(realpath "$2/$1-conda-linux-gnu/sysroot")
kernel=$(realpath "$3/$1-conda-linux-gnu/sysroot/usr/include")
mkdir -p "$4/include/bits"
out=$(realpath "$4")

# glibc makes this header from the kernel's, so an old one lacks the newer system calls.
echo '#include <asm/unistd.h>' | "$tools-gcc" -nostdinc -I "$kernel" -E -dM - |
    sed -n 's/^#define __NR_\([a-z0-9_]*\) .*/#define SYS_\1 __NR_\1/p' | sort >"$out/include/bits/syscall.h"

# Debian's gcc looks in this machine's folders whatever the sysroot, unless these come first.
cat >"$out/cc" <<END
#!/bin/sh
exec $tools-gcc --sysroot='$glibc' -B '$glibc/usr/lib64' -L '$glibc/usr/lib64' -L '$glibc/lib64' \\
    -nostdinc -isystem '$("$tools-gcc" -print-file-name=include)' -isystem '$out/include' \\
    -isystem '$kernel' -isystem '$glibc/usr/include' "\$@"
END
chmod +x "$out/cc"

cat >"$out/meson.ini" <<END
[binaries]
c = '$out/cc'
ar = '$tools-ar'
strip = '$tools-strip'
pkg-config = 'pkg-config'

[properties]
pkg_config_libdir = '$out/lib/pkgconfig'

[host_machine]
system = 'linux'
cpu_family = '$architecture'
cpu = '$architecture'
endian = 'little'
END
