"""Firecracker's set-up, refusals and stream, with a stand-in. tests/hosts/test_kvm.py runs the real one."""

import gzip
import json
import lzma
import os
import shutil
import struct
import subprocess
import sys

import pytest

import hutch
from hutch._tiers import firecracker as tier
from hutch._tiers import microvm
from hutch._tiers._vm import firecracker, kernel
from support import cli
from tiers import stand_ins
from tiers.test_relay import EXIT, PROBE, STDOUT, frame, result

pytestmark = pytest.mark.slow

VMLINUX = b"\x7fELF" + bytes(range(256)) * 50
DRIVERS = (*stand_ins.DRIVERS, "vmw_vsock_virtio_transport")


def with_size(packed):
    return packed + struct.pack("<I", len(VMLINUX))


def pack_zstd(content):
    from hutch.image._oci.layer import zstd

    return zstd.compress(content)


# As the kernel's build packs it.
FORMATS = {
    "gzip": lambda: gzip.compress(VMLINUX),
    "xz": lambda: with_size(lzma.compress(VMLINUX)),
    "zstd": lambda: with_size(pack_zstd(VMLINUX)),
    "lz4": lambda: with_size(subprocess.check_output(["lz4", "-lc"], input=VMLINUX)),
}


def make_kernel(folder, payload, built_in=DRIVERS):
    arguments = stand_ins.make_kernel(folder, built_in=built_in)
    image = bytearray((folder / "vmlinuz").read_bytes()[:0x400])
    image[0x1F1] = 1  # sectors of set-up code, after the first
    struct.pack_into("<II", image, 0x248, 16, len(payload))
    (folder / "vmlinuz").write_bytes(image + bytes(16) + payload + b"the unpacker's own code")
    return arguments


@pytest.fixture(scope="module")
def puppet(tmp_path_factory):
    return stand_ins.make_puppet(tmp_path_factory.mktemp("puppet"), "firecracker", "-static")


@pytest.fixture
def programs(puppet, tmp_path, monkeypatch):
    """A folder at the front of PATH. The host's own Firecracker is never found."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in "firecracker", "jailer":
        shutil.copy(puppet, folder / name)
    which = shutil.which
    monkeypatch.setattr(
        shutil,
        "which",
        lambda name, path=None: which(name, path=folder if name in ("firecracker", "jailer") else path),
    )
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.setenv("HUTCH_HOME", str(tmp_path / "home"))
    return folder


@pytest.mark.parametrize("packing", FORMATS)
@pytest.mark.usefixtures("programs")
def test_the_kernel_is_unpacked(tmp_path, packing):
    assert tier.setup(make_kernel(tmp_path, FORMATS[packing]())) == 0
    folder = tmp_path / "home/microvm/firecracker"
    assert (folder / kernel.load(folder).image).read_bytes() == VMLINUX


@pytest.mark.parametrize("packing", [*FORMATS, "unknown"])
@pytest.mark.usefixtures("programs")
def test_a_kernel_that_cannot_be_unpacked_is_refused(tmp_path, packing):
    with pytest.raises(hutch.OptionError, match="cannot unpack"):
        tier.setup(make_kernel(tmp_path, FORMATS.get(packing, lambda: b"BZh" * 30)()[:60]))


@pytest.mark.usefixtures("programs")
def test_a_kernel_needs_vsock(tmp_path):
    with pytest.raises(hutch.OptionError, match="no vmw_vsock_virtio_transport driver"):
        tier.setup(make_kernel(tmp_path, FORMATS["gzip"](), built_in=stand_ins.DRIVERS))


def claim_version(program, version):
    program.write_bytes(program.read_bytes().replace(b"v1.16.1", version))


SPOILERS = {
    "needs a program named firecracker": lambda made: (made / "firecracker").unlink(),
    "needs a program named jailer": lambda made: (made / "jailer").unlink(),
    "not a statically linked": lambda made: shutil.copy("/bin/true", made / "firecracker"),
    "needs Firecracker 1.8": lambda made: claim_version(made / "firecracker", b"v1.7.10"),
    "use the jailer of Firecracker 1.16.1": lambda made: claim_version(made / "jailer", b"v1.15.0"),
}


@pytest.mark.parametrize("complaint", SPOILERS)
def test_an_unfit_program_is_refused(tmp_path, programs, monkeypatch, complaint):
    monkeypatch.setattr(firecracker, "_is_host_root", lambda: True)
    arguments = make_kernel(tmp_path, FORMATS["gzip"]())
    assert tier.setup(arguments) == 0
    SPOILERS[complaint](programs)
    with pytest.raises(hutch.UnavailableError, match=complaint):
        tier.setup(arguments)


@pytest.mark.usefixtures("programs")
def test_the_scan_lists_each_monitor_that_is_set_up(tmp_path):
    arguments = make_kernel(tmp_path, FORMATS["gzip"]())
    tier.setup(arguments)
    listed = [(part.name, part.version) for part in microvm.components()]
    assert listed == [("firecracker", "1.16.1"), ("linux", stand_ins.RELEASE)]
    microvm.setup(arguments)
    assert [part.name for part in microvm.components()] == ["qemu", "linux", "firecracker", "linux"]


def test_the_monitor_alone_does_not_pass_for_a_microvm():
    with pytest.raises(hutch.OptionError, match="needs isolation microvm"):
        hutch.Sandbox(monitor="firecracker")


@pytest.mark.usefixtures("programs")
def test_there_is_no_fall_back_to_qemu_or_emulation(tmp_path, monkeypatch):
    monkeypatch.setenv("HUTCH_MICROVM_KVM", "0")
    options = {"isolation": "microvm", "monitor": "firecracker", "emulate": True}
    options["rootfs"] = stand_ins.make_rootfs(tmp_path / "rootfs")
    arguments = make_kernel(tmp_path, FORMATS["gzip"]())
    microvm.setup(arguments)
    with pytest.raises(hutch.UnavailableError, match="run `hutch setup firecracker`"):
        hutch.Sandbox(**options)
    assert cli("setup", "firecracker", *arguments).returncode == 0
    with pytest.raises(hutch.UnavailableError, match="firecracker needs KVM"):
        hutch.Sandbox(**options)


PLAY = """
import hutch, json, sys
scripts = json.load(sys.stdin)
with hutch.Sandbox(isolation="microvm", monitor="firecracker", rootfs=sys.argv[1]) as box:
    for script in scripts:
        try:
            print(json.dumps(box.run("pass", stdin=bytes.fromhex(script)).stdout))
        except hutch.SandboxError as error:
            print(json.dumps(str(error)))
    print(json.dumps(box.info.layers))
"""


@pytest.mark.usefixtures("programs")
def test_the_stream_crosses_and_the_monitor_is_confined(tmp_path):
    """/dev/null stands in for /dev/kvm. Without CAP_MKNOD, root does not use the jailer."""
    tier.setup(make_kernel(tmp_path, FORMATS["gzip"]()))
    decoy = tmp_path / "decoy"
    decoy.touch()
    decoy.chmod(0o666)
    scripts = [
        frame(STDOUT, b"0123456789" * 100_000) + result(),
        frame(PROBE, bytes(decoy) + b"\0") + result(),
        frame(PROBE, b"/machine/system\0") + result(),
        frame(EXIT),
        frame(STDOUT, b"again") + result(),
    ]
    hide = ["bwrap", "--dev-bind", "/", "/", "--dev", "/dev", "--dev-bind", "/dev/null", "/dev/kvm"]
    hide += ["--cap-drop", "CAP_MKNOD"] * (os.geteuid() == 0)
    printed = subprocess.check_output(
        [*hide, sys.executable, "-c", PLAY, stand_ins.make_rootfs(tmp_path / "rootfs")],
        input=json.dumps([script.hex() for script in scripts]),
        env={**os.environ, "HUTCH_MICROVM_KVM": ""},
        text=True,
    )
    bulk, outside, inside, death, again, layers = map(json.loads, printed.splitlines())
    assert (bulk == "0123456789" * 100_000, again) == (True, "again")
    assert (outside, inside) == ("socket \0", "read socket \0")  # vsock needs Unix sockets
    assert "kernel died" in death
    assert {"kvm", "firecracker", "jailer", "confined_vmm"} - set(layers) == {"jailer"}
