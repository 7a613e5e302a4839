"""Which of the host's files go on a microVM's system disk.

A container's guest sees all of /usr/bin, /usr/lib and /usr/share. Copying those would take gigabytes, so the
disk has the interpreter's own part of them, common programs and data, and every library that any of it loads.
"""

import glob
import os
from collections.abc import Collection

from hutch._tiers._vm import libraries
from hutch._tiers._vm.tree import Tree

_TOO_LARGE = "/usr/bin /usr/include /usr/lib /usr/lib64 /usr/libexec /usr/share /bin /lib /lib64"

_PROGRAMS = """
    [ awk base64 basename bash cat chmod cmp comm cp cut date dd df diff dirname du echo env expr false find
    getconf getent git grep gunzip gzip head hostname id kill ln locale ls md5sum mkdir mkfifo mktemp mv nice
    nohup nproc od paste printenv printf ps pwd readlink realpath rm rmdir sed seq setsid sh sha256sum
    sleep sort split stat stty tail tar tee test timeout touch tr true truncate tty uname uniq wc which whoami
    xargs yes
"""

# Libraries that no ELF header lists: glibc or ctypes loads them by name, or manylinux promises them.
_LIBRARIES = """
    libanl.so.1 libdl.so.2 libgcc_s.so.1 libgomp.so.1 libm.so.6 libnss_files.so.2 libpthread.so.0
    libresolv.so.2 librt.so.1 libstdc++.so.6 libutil.so.1 libz.so.1
"""

_DATA = """
    /usr/lib/locale/C.* /usr/lib/os-release /usr/lib/ssl /usr/lib/*/ossl-modules /usr/lib64/ossl-modules
    /usr/share/ca-certificates /usr/share/fontconfig /usr/share/fonts/truetype/dejavu /usr/share/matplotlib
    /usr/share/zoneinfo /usr/lib/terminfo /usr/share/git-core
    /usr/share/fonts/*/*/NotoSansCJK-Regular.* /usr/share/fonts/*/NotoSansCJK*
    /usr/share/fonts/truetype/wqy /usr/share/fonts/truetype/nanum /usr/share/fonts/opentype/ipafont-gothic
"""


def select(sources: list[str], hidden: Collection[str], python: str, library: str, packages: Tree) -> Tree:
    """`library` is the name of the standard library's folder. `packages` may need system libraries."""
    tree = Tree()
    for source in sources:
        tree.mirror_all(source, skip={*hidden, *_TOO_LARGE.split()})
    for folder in hidden:
        tree.mirror(folder)
    for path in _interpreter_paths(python, library) + _common_paths():
        tree.mirror_all(path, skip=hidden)
    programs = _programs(tree)
    installed = [path for path in programs if "-packages/" in path]
    libraries.add_needed(tree, set(programs) - set(installed))
    libraries.add_needed(tree, installed + _programs(packages), trusted=False)
    return tree


def select_whole(sources: list[str], hidden: Collection[str]) -> Tree:
    """Select every file. An image or a rootfs is meant to be visible in full."""
    tree = Tree()
    for source in sources:
        tree.mirror_all(source, skip=hidden)
    return tree


def _interpreter_paths(python: str, library: str) -> list[str]:
    """The interpreter's paths that may be inside the large system folders, which are not copied whole."""
    prefix = os.path.dirname(os.path.dirname(python))
    own = [python, f"{prefix}/bin/python3", f"{prefix}/include/{library}"]
    return [
        *own,
        *(f"{prefix}/{lib}/{name}" for lib in ("lib", "lib64") for name in (library, "python3")),
    ]


def _common_paths() -> list[str]:
    paths = [f"{folder}/{name}" for folder in ("/usr/bin", "/bin") for name in _PROGRAMS.split()]
    paths += filter(None, map(libraries.system_library, _LIBRARIES.split()))
    paths += [path for pattern in _DATA.split() for path in glob.glob(pattern)]
    return paths


def _programs(tree: Tree) -> list[str]:
    return [path for path in tree.files() if ".so" in os.path.basename(path) or "/bin/" in path]
