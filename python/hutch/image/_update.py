"""Downloads OSV's exports."""

import http.client
import re
import shutil
import tempfile
import urllib.request
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from hutch._errors import OptionError, UnavailableError
from hutch.image import _index, _inventory, _store
from hutch.image._database import Database, default_folder
from hutch.image._match import Inventory, advisory_names
from hutch.image._text import StrPath, without_credentials
from hutch.image._versions import family

EXPORTS = "https://osv-vulnerabilities.storage.googleapis.com"
_TIMEOUT_S = 60


def update_db(
    ecosystems: Sequence[str] = (),
    *,
    db: StrPath | None = None,
    url: str = EXPORTS,
    progress: Callable[[str], None] | None = None,
) -> list[Path]:
    """Download and index OSV's exports, and return their paths. A failure leaves the earlier copy in place.

    By default these are PyPI's, those that this host and its images need, and those downloaded before.
    """
    if not url.startswith(("https://", "http://")):
        raise OptionError(f"url: {url!r} must start with https:// or http://")
    folder = Path(db) if db else default_folder()
    names = [ecosystems] if isinstance(ecosystems, str) else ecosystems or _default_ecosystems(folder)
    paths = []
    for name in dict.fromkeys(map(family, names)):
        if not re.fullmatch(r"\w[\w. -]*", name):
            raise OptionError(f"{name!r} is not an OSV ecosystem, such as PyPI, Debian, Ubuntu or Alpine")
        if progress:
            progress(f"Downloading and indexing {name}")
        paths.append(folder / name / "all.zip")
        _replace(f"{url.rstrip('/')}/{quote(name)}/all.zip", paths[-1])
        Database(paths[-1]).close()
    return paths


def _default_ecosystems(folder: Path) -> list[str]:
    earlier = sorted(file.parent.name for file in folder.glob("*/all.zip"))
    seen = Inventory("this host and its images")
    _inventory.add_platform(seen, None, None)
    for name in _store.names():
        # An image that is damaged, or whose rootfs has gone, must not stop the update.
        with suppress(OptionError), _store.hold(name) as image:
            if image.rootfs:
                _inventory.add_platform(seen, image.python, image.rootfs)
    needed = [ecosystem for package in seen.packages for ecosystem, _ in advisory_names(package)[:1]]
    return ["PyPI", *needed, *earlier]


def _replace(url: str, path: Path) -> None:
    shown = without_credentials(url)
    path.parent.parent.mkdir(parents=True, exist_ok=True)
    # The leading dot hides an unfinished download from scans.
    with tempfile.TemporaryDirectory(dir=path.parent.parent, prefix=".download-") as folder:
        draft = Path(folder, path.name)
        try:
            with urllib.request.urlopen(url, timeout=_TIMEOUT_S) as response, draft.open("wb") as file:
                shutil.copyfileobj(response, file)
            # Reading every member checks its CRC.
            if not sum(1 for _ in _index.documents(draft)):
                raise OptionError("no records")
        except (OSError, http.client.HTTPException) as error:
            raise UnavailableError(
                f"cannot download {shown}: {error}; copy it here and name it with --db"
            ) from None
        except OptionError:
            raise UnavailableError(
                f"{shown} is not a whole zip file of OSV records; nothing was changed"
            ) from None
        path.parent.mkdir(exist_ok=True)
        draft.replace(path)
