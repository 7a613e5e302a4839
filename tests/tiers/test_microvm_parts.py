"""`hutch setup microvm`, and what goes on the disks. Nothing here boots."""

import fcntl
import gzip
import json
import lzma
import os
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hutch
from hutch import image
from hutch._tiers import microvm
from hutch._tiers._vm import build, cache, debian, elf, kernel, libraries, squashfs, system
from hutch._tiers._vm.tree import Tree
from support import cli
from support.images import write_tree
from tiers import stand_ins


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HUTCH_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(build, "find_qemu", lambda: "/bin/true")
    monkeypatch.setattr(squashfs, "find_tool", lambda: "/usr/bin/mksquashfs")
    return tmp_path / "home" / "microvm"


def module(depends="", release=stand_ins.RELEASE):
    return f"\0depends={depends}\0vermagic={release} SMP\0".encode()


def test_modules_are_unpacked_and_come_after_what_they_need(tmp_path, folder):
    arguments = stand_ins.make_kernel(tmp_path, built_in=["virtio_console", "squashfs", "overlay"])
    (tmp_path / "modules/virtio_mmio.ko.xz").write_bytes(lzma.compress(module("virtio")))
    (tmp_path / "modules/virtio-blk.ko.gz").write_bytes(gzip.compress(module("virtio,virtio_ring")))
    (tmp_path / "modules/virtio.ko").write_bytes(module("virtio_ring"))
    (tmp_path / "modules/virtio_ring.ko").write_bytes(module())
    assert microvm.setup(arguments) == 0
    stored = kernel.load(folder).modules
    assert [name.split("-")[1] for name in stored] == [
        "virtio_ring.ko",
        "virtio.ko",
        "virtio_mmio.ko",
        "virtio_blk.ko",
    ]
    assert (folder / stored[2]).read_bytes() == module("virtio")


SPOILERS = {
    "is not an x86 Linux kernel": lambda made: (made / "vmlinuz").write_text("text"),
    "cannot read": lambda made: (made / "vmlinuz").unlink(),
    "name the modules": lambda made: (made / "modules/modules.builtin").unlink(),
    "has no squashfs driver": lambda made: (made / "modules/squashfs.ko").unlink(),
    "was not built for": lambda made: (made / "modules/squashfs.ko").write_bytes(module(release="6.2.0")),
    "cannot unpack": lambda made: (made / "modules/squashfs.ko").rename(made / "modules/squashfs.ko.xz"),
}


@pytest.mark.parametrize("complaint", SPOILERS)
def test_a_bad_kernel_is_refused_and_the_old_one_stays(tmp_path, folder, complaint):
    arguments = stand_ins.make_kernel(tmp_path, built_in=stand_ins.DRIVERS[:-1])
    (tmp_path / "modules/squashfs.ko").write_bytes(module())
    microvm.setup(arguments)
    before = kernel.load(folder)
    SPOILERS[complaint](tmp_path)
    with pytest.raises(hutch.OptionError, match=complaint):
        microvm.setup(arguments)
    assert kernel.load(folder) == before


def test_an_old_kernel_is_refused(tmp_path):
    with pytest.raises(hutch.OptionError, match=r"needs 5\.14"):
        microvm.setup(stand_ins.make_kernel(tmp_path, "5.10.0"))


def test_a_missing_damaged_or_newer_record_says_what_to_do(tmp_path, folder):
    with pytest.raises(hutch.UnavailableError, match="not set up: run `hutch setup microvm`"):
        kernel.load(folder)
    microvm.setup(stand_ins.make_kernel(tmp_path))
    for text, complaint in ("[", "damaged"), ("[]", "damaged"), (json.dumps({"format": 2}), "newer hutch"):
        (folder / "kernel.json").write_text(text)
        with pytest.raises(hutch.UnavailableError, match=complaint):
            kernel.load(folder)


def test_there_is_no_fall_back_before_set_up():
    with pytest.raises(hutch.UnavailableError, match=r"hutch setup microvm|apt install"):
        hutch.Sandbox(isolation="microvm", emulate=True)


@pytest.mark.parametrize(
    "arguments", [[], ["docker"], ["microvm", "--kernal"], ["microvm", "--modules", "x"]]
)
def test_bad_usage_is_hutchs_own_error(arguments):
    done = cli("setup", *arguments)
    assert done.returncode == 125
    assert done.stderr and "Traceback" not in done.stderr


def test_init_does_nothing_outside_a_microvm():
    assert "only for a microVM" in cli("internal-microvm-init").stderr


def test_only_a_kernel_from_apt_is_listed_as_the_hosts_package(tmp_path, folder):
    control = "Package: linux-image-test\nVersion: 6.1.9-1\nArchitecture: all\nDescription: a test\n"
    write_tree(tmp_path / "tree", {"DEBIAN/control": control + "Maintainer: Test <test@lists.debian.org>\n"})
    stand_ins.make_kernel(tmp_path / "tree/boot")
    (tmp_path / "tree/boot/vmlinuz").rename(tmp_path / "tree/boot/vmlinuz-test")
    subprocess.run(["dpkg-deb", "--build", tmp_path / "tree", tmp_path / "kernel.deb"], check=True)
    for from_apt in True, False:
        debian.install_package(folder, kernel.FOR_QEMU, tmp_path / "kernel.deb", from_apt=from_apt)
        found = image.sbom(isolation="microvm")["components"]
        assert ("pkg:deb/debian/linux-image-test@6.1.9-1" in str(found)) == from_apt
    assert [part.name for part in microvm.components()] == ["qemu", "linux"]


def names(tree):
    return {name for name, _ in tree}


def test_a_link_in_a_folder_brings_nothing_of_the_hosts(tmp_path):
    write_tree(tmp_path, {"shown/a": "a", "secret": "s"})
    (tmp_path / "shown/out").symlink_to("../secret")
    tree = Tree()
    tree.mirror_all(str(tmp_path / "shown"))
    assert tree.files() == [str(tmp_path / "shown/a")]
    assert tree.mirror(str(tmp_path / "shown/out")) == str(tmp_path / "secret")


def test_hidden_packages_stay_off_the_disk(tmp_path):
    write_tree(tmp_path, {"lib/python3.11/os.py": "", "lib/python3.11/site-packages/secret.py": ""})
    packages = str(tmp_path / "lib/python3.11/site-packages")
    for hidden in [], [packages]:
        found = names(system.select([str(tmp_path / "lib")], hidden, sys.executable, "none", Tree()))
        assert packages in found
        assert (f"{packages}/secret.py" in found) == (not hidden)


def test_a_package_cannot_name_a_path_for_the_disk(tmp_path):
    (tmp_path / "empty.c").write_text("")
    link = ["cc", "-shared", "empty.c", "-Wl,--no-as-needed", "-o"]
    subprocess.run([*link, "libprivate.so"], cwd=tmp_path, check=True)
    subprocess.run(
        [*link, "a.so", "-L.", "-lprivate", "-lm", f"-Wl,-rpath,{tmp_path}"], cwd=tmp_path, check=True
    )
    for trusted in True, False:
        tree = Tree()
        libraries.add_needed(tree, [str(tmp_path / "a.so")], trusted=trusted)
        assert (str(tmp_path / "libprivate.so") in names(tree)) == trusted
        assert any(name.endswith("/libm.so.6") for name in names(tree))


def test_a_library_is_read_as_the_loader_reads_it(tmp_path):
    """The loader takes any bytes as a path, and does not look at the section table."""
    (tmp_path / "empty.c").write_text("")
    link = [
        "cc",
        "-shared",
        "empty.c",
        "-Wl,--no-as-needed",
        "-lm",
        "-Wl,-rpath,/caf\udce9:$ORIGIN",
        "-oa.so",
    ]
    subprocess.run(link, cwd=tmp_path, check=True)
    whole = (tmp_path / "a.so").read_bytes()
    sections_at = int.from_bytes(whole[40:48], "little")
    for content in whole, whole[:sections_at], whole[:sections_at].ljust(len(whole), b"\xff"):
        (tmp_path / "a.so").write_bytes(content)
        found = elf.needs(str(tmp_path / "a.so"))
        assert ("libm.so.6" in found.libraries, found.search) == (True, ["/caf\udce9", "$ORIGIN"])
    assert elf.needs(str(tmp_path / "empty.c")) is None


@given(st.lists(st.tuples(st.integers(6, 1000), st.integers(0, 255)), max_size=8), st.integers(6, 50000))
def test_any_damage_to_a_program_is_survived(changes, size):
    with open("/bin/true", "rb") as file:
        content = bytearray(file.read())
    for at, value in changes:
        content[at] = value
    with open(os.memfd_create("program"), "wb", buffering=0) as file:
        file.write(content[:size])
        found = elf.needs(f"/proc/self/fd/{file.fileno()}")
    assert found is None or all(len(name) <= 4096 for name in found.libraries)


def test_a_file_is_built_once_for_each_digest(tmp_path):
    write_tree(tmp_path, {"in/a": "a"})
    built = []

    def obtain():
        tree = Tree()
        tree.mirror_all(str(tmp_path / "in"))
        return cache.obtain(tmp_path / "cache", "disk", tree.digest(), built.append)

    first = obtain()
    assert (obtain(), len(built)) == (first, 1)
    (tmp_path / "in/a").write_text("longer")
    assert obtain() != first


def test_a_failed_build_leaves_nothing_and_pruning_spares_what_is_in_use(tmp_path):
    with pytest.raises(ZeroDivisionError):
        cache.obtain(tmp_path, "disk", "a", lambda fd: 1 / 0)
    old, held, new = (cache.obtain(tmp_path, "disk", digest, print) for digest in "bcd")
    for path in old, held:
        os.utime(path, (0, 0))
    with held.open() as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        cache.prune(tmp_path)
    assert set(tmp_path.iterdir()) == {held, new, tmp_path / "lock"}


def test_the_cache_keeps_the_eight_last_used(tmp_path):
    made = [cache.obtain(tmp_path, "disk", digest, print) for digest in "abcdefghij"]
    for hours, path in enumerate(made, 1):
        os.utime(path, (0, time.time() - hours * 3600))
    cache.prune(tmp_path)
    assert set(tmp_path.glob("disk-*")) == set(made[:8])
