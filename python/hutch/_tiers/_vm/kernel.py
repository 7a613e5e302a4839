"""The guest kernel and its modules, as `hutch setup` stores them for one monitor."""

import hashlib
import json
import os
import re
import struct
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from hutch._errors import OptionError, UnavailableError
from hutch._tiers._vm import compressed

_FORMAT = 1
_DRIVERS = ("virtio_mmio", "virtio_blk", "squashfs", "overlay")
_OLDEST = (5, 14)  # cgroup.kill, and Landlock just before it


@dataclass(frozen=True)
class Target:
    """What one monitor needs of a kernel."""

    monitor: str
    setup_name: str
    subfolder: str
    channel_driver: str
    boots_bzimage: bool


FOR_QEMU = Target("qemu", "microvm", "", "virtio_console", boots_bzimage=True)
FOR_FIRECRACKER = Target(
    "firecracker", "firecracker", "firecracker", "vmw_vsock_virtio_transport", boots_bzimage=False
)
TARGETS = {target.monitor: target for target in (FOR_QEMU, FOR_FIRECRACKER)}


@dataclass(frozen=True)
class Kernel:
    """File names are relative to the folder that holds the record."""

    release: str
    image: str
    modules: list[str]
    """In the order they must be loaded."""
    version: str
    purl: str | None


def load(folder: Path, target: Target = FOR_QEMU) -> Kernel:
    path, again = folder / "kernel.json", f"run `hutch setup {target.setup_name}`"
    try:
        record = json.loads(path.read_bytes())
        if record.pop("format") > _FORMAT:
            raise UnavailableError(f"{path} was written by a newer hutch: upgrade, or {again} again")
        kernel = Kernel(**record)
        for name in (kernel.image, *kernel.modules):
            (folder / name).stat()
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        problem = f"is damaged ({error})" if path.exists() else "is not set up"
        raise UnavailableError(f"the microVM's kernel {problem}: {again}") from None
    return kernel


def install(
    folder: Path,
    target: Target,
    image: Path,
    modules: Path | None,
    version: str | None = None,
    purl: str | None = None,
) -> Kernel:
    """Copy a kernel in. The record is replaced last, so an interrupted set-up leaves the old one whole."""
    content = _read(image)
    release = _release(image, content)
    drivers = _drivers(modules or Path("/lib/modules", release), release, target)
    name, content = ("vmlinuz", content) if target.boots_bzimage else ("vmlinux", _extract(image, content))
    (folder / "kernel").mkdir(parents=True, exist_ok=True)
    stored = [_store(folder, f"{driver}.ko", code) for driver, code in drivers.items()]
    kernel = Kernel(release, _store(folder, name, content), stored, version or release, purl)
    _replace(folder / "kernel.json", json.dumps({"format": _FORMAT, **asdict(kernel)}, indent=2).encode())
    for path in (folder / "kernel").glob("*-*"):
        if str(path.relative_to(folder)) not in (kernel.image, *kernel.modules):
            path.unlink(missing_ok=True)
    return kernel


def _store(folder: Path, name: str, content: bytes) -> str:
    relative = f"kernel/{hashlib.sha256(content).hexdigest()[:16]}-{name}"
    if not (folder / relative).exists() or (folder / relative).read_bytes() != content:
        _replace(folder / relative, content)
    return relative


def _replace(path: Path, content: bytes) -> None:
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix="partial.", delete=False) as file:
        file.write(content)
    os.chmod(file.name, 0o644)
    os.replace(file.name, path)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise OptionError(f"cannot read {path}: {error.strerror}") from None


def _release(path: Path, image: bytes) -> str:
    """From the header of the x86 boot protocol, which points at the kernel's version string."""
    start = 0x200 + int.from_bytes(image[0x20E:0x210], "little")
    found = re.match(rb"(\d+)\.(\d+)[\w.+~-]*", image[start : start + 100])
    if image[0x202:0x206] != b"HdrS" or len(image) < 0x250 or not found:
        raise OptionError(f"{path} is not an x86 Linux kernel in bzImage format, such as /boot/vmlinuz-*")
    if (int(found[1]), int(found[2])) < _OLDEST:
        raise OptionError(f"{path} is Linux {found[0].decode()}; the microVM needs 5.14 or later")
    return found[0].decode()


def _extract(path: Path, image: bytes) -> bytes:
    """The ELF file inside a bzImage. The header of the boot protocol says where it is."""
    offset, size = struct.unpack_from("<II", image, 0x248)
    start = (image[0x1F1] + 1) * 512 + offset
    packed = image[start : start + size]
    suffix = next((each for magic, each in compressed.SUFFIXES.items() if packed.startswith(magic)), "")
    # Four bytes with the unpacked size follow the data. In gzip they are part of the format.
    content = compressed.unpack(path, packed if suffix == ".gz" else packed[:-4], suffix)
    if not content.startswith(b"\x7fELF"):
        raise OptionError(f"cannot unpack {path}: it is not compressed with gzip, xz, zstd or lz4")
    return content


def _drivers(folder: Path, release: str, target: Target) -> dict[str, bytes]:
    """The modules that the microVM needs and that are not built in, each after its own dependencies."""
    listing = folder / "modules.builtin"
    if not listing.is_file():
        raise OptionError(f"{listing} is missing: name the modules of Linux {release} with --modules")
    built_in = {_module_name(line) for line in listing.read_text().split()}
    available = {_module_name(path.name): path for path in folder.rglob("*.ko*")}
    ordered: dict[str, bytes] = {}

    def require(name: str) -> None:
        if name in built_in or name in ordered:
            return
        if name not in available:
            raise OptionError(f"Linux {release} has no {name} driver, built in or under {folder}")
        code = compressed.unpack(available[name], _read(available[name]), available[name].suffix)
        if _module_field(code, "vermagic").partition(" ")[0] != release:
            raise OptionError(f"{available[name]} was not built for Linux {release}")
        for dependency in filter(None, _module_field(code, "depends").split(",")):
            require(_module_name(dependency))
        ordered[name] = code

    for driver in (*_DRIVERS, target.channel_driver):
        require(driver)
    return ordered


def _module_name(path: str) -> str:
    return os.path.basename(path).partition(".ko")[0].replace("-", "_")


def _module_field(code: bytes, name: str) -> str:
    found = re.search(rb"\0%b=([^\0]*)" % name.encode(), code)
    return found[1].decode(errors="replace") if found else ""
