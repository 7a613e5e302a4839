"""Images on disk.

`images/NAME` is a link to a folder in `images/.store` that never changes once it is linked. Swapping the link
is the only step that others can see, so a build is atomic. A folder is deleted once no link names it, no
build holds a lock on it and no Sandbox holds one on its image.json.
"""

import fcntl
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from hutch._errors import OptionError
from hutch._home import home
from hutch.image._text import StrPath

RECORD = "image.json"
BASE_FOLDER = "rootfs"
# An image with no base is still written in format 1, so that earlier releases can open it.
_PLAIN_FORMAT, _BASE_FORMAT = 1, 2


@dataclass(frozen=True)
class Base:
    """The container image that an image was built from."""

    reference: str
    """In full, such as `docker.io/library/python:3.12-slim`."""
    digest: str
    """Of the manifest for this platform."""
    image_id: str
    """The digest of its configuration, which stays the same when it is copied or saved to a file."""
    env: dict[str, str]
    """The variables that it gives guests."""
    folders: tuple[str, ...]
    """Where it has Python code of its own for guests to import."""


@dataclass(frozen=True)
class Image:
    """A built image. Pass its `name` or `path` as a Sandbox's `image`."""

    name: str
    path: Path
    digest: str
    python: str
    python_version: str
    rootfs: str | None
    preload: tuple[str, ...]
    packages: dict[str, str]
    """Name to version."""
    created: str
    scanned: bool
    """Whether its packages, and all of its base, were checked against advisory data when it was built."""
    base: Base | None = None
    """If there is one, `rootfs` is its unpacked copy inside `path`."""

    @property
    def lock(self) -> Path:
        """The pylock.toml that rebuilds it."""
        return self.path / "pylock.toml"

    def to_json(self) -> dict[str, Any]:
        record = {**asdict(self), "path": str(self.path), "preload": list(self.preload)}
        if self.base:
            record["base"]["folders"] = list(self.base.folders)
        return {"format": _BASE_FORMAT if self.base else _PLAIN_FORMAT, **record}


def _images() -> Path:
    return home() / "images"


def check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
        raise OptionError(f"{name!r} is not an image name: use up to 64 letters, digits, '.', '_' and '-'")
    return name


def _missing(name: StrPath) -> OptionError:
    return OptionError(
        f"no image {os.fspath(name)!r}; see `hutch image list`, or make it with `hutch image build`"
    )


def _load(folder: Path) -> Image:
    try:
        record = json.loads((folder / RECORD).read_bytes())
        if record["format"] not in (_PLAIN_FORMAT, _BASE_FORMAT):
            raise OptionError(
                f"{folder} has format {record['format']}, and this hutch reads 1 and 2; upgrade hutch"
            )
        base = _load_base(record["base"]) if record["format"] == _BASE_FORMAT else None
        texts = {key: str(record[key]) for key in ("name", "digest", "python", "python_version", "created")}
        return Image(
            **texts,
            path=folder,
            rootfs=str(folder / BASE_FOLDER) if base else record.get("rootfs"),
            base=base,
            preload=tuple(record["preload"]),
            packages=dict(record["packages"]),
            scanned=bool(record["scanned"]),
        )
    except OptionError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise OptionError(f"{folder / RECORD} is damaged ({error!r}); build the image again") from None


def _load_base(record: dict[str, Any]) -> Base:
    texts = {key: str(record[key]) for key in ("reference", "digest", "image_id")}
    return Base(**texts, env=dict(record["env"]), folders=tuple(map(str, record["folders"])))


def save(image: Image) -> None:
    """Leaves out the paths that follow from where the folder is, so that it can be moved."""
    implied = ("path", "rootfs") if image.base else ("path",)
    record = {
        key: value for key, value in image.to_json().items() if key not in implied and value is not None
    }
    (image.path / RECORD).write_text(json.dumps(record, indent=2) + "\n")
    (image.path / RECORD).chmod(0o644)


@contextmanager
def _locked(path: Path, mode: int) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def hold(name: StrPath) -> Iterator[Image]:
    """An image by name or path, kept from deletion for the length of the block."""
    link = Path(name) if isinstance(name, os.PathLike) or "/" in name else _images() / check_name(name)
    with ExitStack() as held:
        try:
            with _locked(link.parent, fcntl.LOCK_SH):
                folder = link.resolve()
                held.enter_context(_locked(folder / RECORD, fcntl.LOCK_SH))
        except (FileNotFoundError, NotADirectoryError):
            raise _missing(name) from None
        yield _load(folder)


def show(name: StrPath) -> Image:
    """The image of this name, or at this path."""
    with hold(name) as image:
        return image


def names() -> list[str]:
    return sorted(path.name for path in _images().glob("[!.]*"))


def list_images() -> list[Image]:
    """Every image under HUTCH_HOME, by name."""
    if not _images().is_dir():
        return []
    with _locked(_images(), fcntl.LOCK_SH):
        return [_load((_images() / name).resolve()) for name in names()]


def remove(name: str) -> None:
    """Forget an image. A Sandbox that uses it keeps it, and a later build or removal frees the space."""
    link = _images() / check_name(name)
    if not os.path.lexists(link):
        raise _missing(name)
    with _locked(_images(), fcntl.LOCK_EX):
        _require_link(link)
        link.unlink(missing_ok=True)
    _sweep()


def _require_link(link: Path) -> None:
    if link.exists() and not link.is_symlink():
        raise OptionError(f"{link} was not made by hutch; move it away first")


@contextmanager
def draft(name: str) -> Iterator[Path]:
    """A folder to build in. It is deleted unless published; by a later build, if this one is killed."""
    store = _images() / ".store"
    store.mkdir(parents=True, exist_ok=True)
    try:
        with ExitStack() as held:
            with _locked(_images(), fcntl.LOCK_EX):
                folder = Path(tempfile.mkdtemp(dir=store, prefix=f"{name}-"))
                held.enter_context(_locked(folder, fcntl.LOCK_EX))
            for path in (_images(), store, folder):
                path.chmod(path.stat().st_mode | 0o755)
            yield folder
    finally:
        _sweep()


def publish(image: Image) -> None:
    link, new = _images() / image.name, _images() / ".new"
    with _locked(_images(), fcntl.LOCK_EX):
        _require_link(link)
        new.unlink(missing_ok=True)
        new.symlink_to(image.path.relative_to(_images()))
        new.replace(link)


def _sweep() -> None:
    with _locked(_images(), fcntl.LOCK_EX):
        linked = {(_images() / name).resolve() for name in names()}
        for folder in (_images() / ".store").glob("*"):
            if folder.resolve() not in linked:
                with suppress(BlockingIOError):
                    _delete_if_unused(folder)


def _delete_if_unused(folder: Path) -> None:
    with ExitStack() as held:
        held.enter_context(_locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB))
        with suppress(FileNotFoundError):
            held.enter_context(_locked(folder / RECORD, fcntl.LOCK_EX | fcntl.LOCK_NB))
            # First, so that a sweep that is killed leaves nothing that looks like an image.
            (folder / RECORD).unlink()
        shutil.rmtree(folder, ignore_errors=True)
