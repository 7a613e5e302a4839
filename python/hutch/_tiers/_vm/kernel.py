"""The guest kernel and its modules, as `hutch setup microvm` stores them."""

import gzip
import hashlib
import json
import lzma
import os
import re
import subprocess
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from hutch._errors import OptionError, UnavailableError

_FORMAT = 1
_DRIVERS = ("virtio_mmio", "virtio_blk", "virtio_console", "squashfs", "overlay")
_OLDEST = (5, 14)  # cgroup.kill, and Landlock just before it
_AGAIN = "run `hutch setup microvm`"


@dataclass(frozen=True)
class Kernel:
    """File names are relative to the folder that holds the record."""

    release: str
    image: str
    modules: list[str]
    """In the order they must be loaded."""
    version: str
    purl: str | None


def load(folder: Path) -> Kernel:
    path = folder / "kernel.json"
    try:
        record = json.loads(path.read_bytes())
        if record.pop("format") > _FORMAT:
            raise UnavailableError(f"{path} was written by a newer hutch: upgrade, or {_AGAIN} again")
        kernel = Kernel(**record)
        for name in (kernel.image, *kernel.modules):
            (folder / name).stat()
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        problem = f"is damaged ({error})" if path.exists() else "is not set up"
        raise UnavailableError(f"the microVM's kernel {problem}: {_AGAIN}") from None
    return kernel


def install(
    folder: Path, image: Path, modules: Path | None, version: str | None = None, purl: str | None = None
) -> Kernel:
    """Copy a kernel in. The record is replaced last, so an interrupted set-up leaves the old one whole."""
    content = _read(image)
    release = _release(image, content)
    drivers = _drivers(modules or Path("/lib/modules", release), release)
    (folder / "kernel").mkdir(parents=True, exist_ok=True)
    stored = [_store(folder, f"{name}.ko", code) for name, code in drivers.items()]
    kernel = Kernel(release, _store(folder, "vmlinuz", content), stored, version or release, purl)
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
    if image[0x202:0x206] != b"HdrS" or not found:
        raise OptionError(f"{path} is not an x86 Linux kernel in bzImage format, such as /boot/vmlinuz-*")
    if (int(found[1]), int(found[2])) < _OLDEST:
        raise OptionError(f"{path} is Linux {found[0].decode()}; the microVM needs 5.14 or later")
    return found[0].decode()


def _drivers(folder: Path, release: str) -> dict[str, bytes]:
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
        code = _unpack(available[name])
        if _module_field(code, "vermagic").partition(" ")[0] != release:
            raise OptionError(f"{available[name]} was not built for Linux {release}")
        for dependency in filter(None, _module_field(code, "depends").split(",")):
            require(_module_name(dependency))
        ordered[name] = code

    for driver in _DRIVERS:
        require(driver)
    return ordered


def _module_name(path: str) -> str:
    return os.path.basename(path).partition(".ko")[0].replace("-", "_")


def _module_field(code: bytes, name: str) -> str:
    found = re.search(rb"\0%b=([^\0]*)" % name.encode(), code)
    return found[1].decode(errors="replace") if found else ""


def _unpack(path: Path) -> bytes:
    content = _read(path)
    try:
        if path.suffix == ".zst":
            return subprocess.run(["zstd", "-dc"], input=content, capture_output=True, check=True).stdout
        if path.suffix == ".xz":
            return lzma.decompress(content)
        return gzip.decompress(content) if path.suffix == ".gz" else content
    except FileNotFoundError:
        raise UnavailableError(f"unpacking {path} needs zstd: apt install zstd") from None
    except (OSError, EOFError, lzma.LZMAError, subprocess.CalledProcessError) as error:
        raise OptionError(f"cannot unpack {path}: {error}") from None
