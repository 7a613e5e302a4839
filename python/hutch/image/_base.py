"""The container image under an image that was built with `--from`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from hutch._errors import OptionError
from hutch.image import _interpreter, _lock, _prepare, _root
from hutch.image._errors import BuildError
from hutch.image._interpreter import Interpreter
from hutch.image._oci import reference, skopeo
from hutch.image._oci.pull import pull
from hutch.image._oci.reference import DIGEST, Local, Reference, Remote
from hutch.image._oci.space import Allowance
from hutch.image._store import Base
from hutch.image._text import StrPath

_LOCK_FORMAT = 1
_GUEST_BIN = "/hutch/bin"
_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# hutch decides who the guest is, where it may write, how it reaches the network, and how its interpreter
# behaves: PYTHONOPTIMIZE, for one, would make every `assert` pass.
_OURS = re.compile(r"HOME|USER|HOSTNAME|PWD|TMPDIR|XDG_\w+|(?i:\w+_proxy)|PYTHON(?!PATH$)[A-Z]\w*")
_MAX_ENV_BYTES = 32 << 10
_MAX_FOLDERS = 16
# hutch makes these for each guest, so a folder of the image can be neither in one nor above one.
_RESERVED = ("/proc", "/sys", "/dev", "/etc", "/hutch", "/tmp", "/var/tmp", "/workspace", "/home/guest")


@dataclass(frozen=True)
class Pin:
    """What a lock file says of a base."""

    reference: str
    digest: str
    image_id: str
    python: str

    def to_table(self) -> _lock.Table:
        keys = {"reference": self.reference, "digest": self.digest, "image-id": self.image_id}
        return {"hutch": {"base": {"format": _LOCK_FORMAT, **keys, "python": self.python}}}


@dataclass(frozen=True)
class Wanted:
    source: Reference
    pin: Pin | None


@dataclass(frozen=True)
class Unpacked:
    base: Base
    pin: Pin
    interpreter: Interpreter
    site_folders: list[str]
    code_folders: list[str]
    """The standard library's, and those of `base`."""
    allowance: Allowance


def pin_in(lock: Path) -> Pin | None:
    try:
        table = _lock.read(lock).get("tool", {}).get("hutch", {}).get("base")
        if table is None:
            return None
        if table["format"] != _LOCK_FORMAT:
            raise OptionError(f"{lock}: its base has format {table['format']!r}; upgrade hutch")
        pin = Pin(table["reference"], table["digest"], table["image-id"], table["python"])
        if re.fullmatch(DIGEST, pin.digest) and re.fullmatch(DIGEST, pin.image_id) and pin.python[0] == "/":
            return pin
    except (KeyError, IndexError, TypeError, AttributeError):
        pass
    raise OptionError(f"{lock}: [tool.hutch.base] needs a format, reference, digest, image-id and python")


def choose(given: str | None, lock: StrPath | None, rootfs: StrPath | None) -> Wanted | None:
    """Beside a lock that pins a base, `given` only says where else to find that base."""
    pin = pin_in(Path(lock)) if lock else None
    if given is None and pin is None:
        return None
    if rootfs:
        raise OptionError(f"{'the lock' if pin else '--from'} gives the root file system; leave out --rootfs")
    source = reference.parse(pin.reference if pin and given is None else given)
    if isinstance(source, Local):
        source.require_present()
    elif pin and isinstance(reference.parse(pin.reference), Remote) and (given is None or not source.digest):
        source = source.at(pin.digest)
    skopeo.find()
    return Wanted(source, pin)


def unpack(
    wanted: Wanted, root: Path, python: StrPath | None, max_mb: int | None, say: Callable[[str], None]
) -> Unpacked:
    old = wanted.pin
    manifest, allowance = pull(wanted.source, old.image_id if old else None, root, max_mb, say)
    env = guest_variables(manifest.env)
    command = _find_python(root, python or (old.python if old else None), env["PATH"], wanted.source)
    interpreter = _prepare.probe_base(root, command, env)
    sites, others = _folders(root, command, interpreter, env)
    origin = (old.reference, old.digest) if old else (str(wanted.source), manifest.digest)
    base = Base(*origin, manifest.image_id, env, tuple(dict.fromkeys([*others, *sites])))
    code = [*_standard_library(root, interpreter), *base.folders]
    return Unpacked(base, Pin(*origin, manifest.image_id, command), interpreter, sites, code, allowance)


def guest_variables(listed: list[str]) -> dict[str, str]:
    pairs = (variable.partition("=") for variable in listed)
    env = {name: value for name, equals, value in pairs if name and equals and not _OURS.fullmatch(name)}
    text = "".join(f"{name}={value} " for name, value in env.items())
    if re.search("[\0\ud800-\udfff]", text) or len(text.encode()) > _MAX_ENV_BYTES:
        raise BuildError(f"the image's variables are not text, or take over {_MAX_ENV_BYTES >> 10} KiB")
    return {**env, "PATH": f"{_GUEST_BIN}:{env.get('PATH') or _DEFAULT_PATH}"}


def _find_python(root: Path, python: StrPath | None, search_path: str, source: Reference) -> str:
    """As a shell in the image would find it. The path is not resolved: it may be a virtual environment's."""
    names = [str(python)] if python else ["python3", "python"]
    folders = [folder for folder in search_path.split(":") if folder.startswith("/")]
    for candidate in (str(PurePosixPath(folder, name)) for name in names for folder in folders):
        if candidate.isprintable() and _root.is_file(root, candidate):
            return candidate
    if python:
        raise OptionError(f"python: {python} is not in {source}; give its path inside that image")
    raise OptionError(f"from: there is no python3 on the PATH of {source}; give its path with --python")


def _folders(
    root: Path, command: str, interpreter: Interpreter, env: dict[str, str]
) -> tuple[list[str], list[str]]:
    """The folders where the image's Python finds installed packages, and others that it needs to see."""
    library = f"python{interpreter.markers['python_version']}"
    sites = _interpreter.site_paths(interpreter.executable, library)
    others = [folder for folder in env.get("PYTHONPATH", "").split(":") if folder.startswith("/")]
    venv = PurePosixPath(command).parent.parent
    if (config := _root.read(root, f"{venv}/pyvenv.cfg")) is not None:
        shares = "include-system-site-packages=true" in config.lower().replace(" ", "")
        sites = [f"{venv}/lib/{library}/site-packages", *(sites if shares else [])]
        others.append(str(venv))
    sites, others = _real_folders(root, sites), _real_folders(root, others)
    if reserved := [folder for folder in sites if _is_reserved(folder)]:
        raise BuildError(f"the image has its packages in {reserved[0]!r}, which guests cannot be shown")
    if len(others) > _MAX_FOLDERS:
        raise BuildError(f"the image's PYTHONPATH has more than {_MAX_FOLDERS} folders")
    return sites, [folder for folder in others if not _is_reserved(folder)]


def _standard_library(root: Path, interpreter: Interpreter) -> list[str]:
    prefix, version = (
        PurePosixPath(interpreter.executable).parent.parent,
        interpreter.markers["python_version"],
    )
    return _real_folders(root, [f"{prefix}/{lib}/python{version}" for lib in ("lib", "lib64")])


def _real_folders(root: Path, paths: list[str]) -> list[str]:
    return list(dict.fromkeys(_root.resolve(root, path) for path in paths if _root.is_folder(root, path)))


def _is_reserved(folder: str) -> bool:
    path = PurePosixPath(folder)
    overlaps = (path.is_relative_to(kept) or PurePosixPath(kept).is_relative_to(path) for kept in _RESERVED)
    return any(overlaps) or not folder.isprintable()


def add_site_folders(site: Path, folders: list[str]) -> None:
    """Makes the base's packages importable, after the image's own."""
    if folders:
        lines = "".join(f"import site; site.addsitedir({folder!a})\n" for folder in folders)
        (site / "hutch-base.pth").write_text(lines, "ascii")
