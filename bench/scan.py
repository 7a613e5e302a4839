"""How long `hutch image scan` takes over 100 packages, start-up included, once the advisories are indexed."""

import json
import os
import subprocess
import tempfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

from ._tools import HUTCH, Row, median_ms

_REAL_DATA = Path(__file__).resolve().parents[2] / "shared/data/osv-pypi.zip"
_PACKAGES = 100


def _make_up_data(path: Path) -> Path:
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(3000):
            affected = {
                "package": {"ecosystem": "PyPI", "name": f"package-{number % 600}"},
                "ranges": [{"type": "ECOSYSTEM", "events": [{"introduced": "0"}, {"fixed": "2.0"}]}],
                "versions": [f"1.{minor}" for minor in range(50)],
            }
            record = {"id": f"TEST-{number}", "modified": "2024-01-01T00:00:00Z", "affected": [affected]}
            archive.writestr(f"{number}.json", json.dumps(record))
    return path


def _pins(data: Path) -> str:
    """The last affected release of packages that all have advisories, which is the hard case."""
    latest: dict[str, str] = {}
    with zipfile.ZipFile(data) as archive:
        for name in sorted(archive.namelist()):
            for affected in json.loads(archive.read(name))["affected"]:
                if affected.get("versions"):
                    latest[affected["package"]["name"]] = affected["versions"][-1]
    names = sorted(latest)[:: len(latest) // _PACKAGES][:_PACKAGES]
    return "".join(f"{name}=={latest[name]}\n" for name in names)


def measure(quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        data = _REAL_DATA if _REAL_DATA.exists() else _make_up_data(Path(folder, "made-up.zip"))
        pins = Path(folder, "requirements.txt")
        pins.write_text(_pins(data))

        def scan() -> None:
            command = [HUTCH, "image", "scan", "-r", str(pins), "--db", str(data), "--json"]
            done = subprocess.run(command, env={**os.environ, "HUTCH_HOME": folder}, capture_output=True)
            if done.returncode != 1 or len(json.loads(done.stdout)["checked"]) != _PACKAGES:
                raise RuntimeError(f"the scan did not check every package: {done.stderr!r}")

        start = time.perf_counter()
        scan()
        yield Row(f"first scan, which indexes {data.name}", time.perf_counter() - start, "s")
        yield Row(f"scan of {_PACKAGES} packages", median_ms(scan, 1 if quick else 9), "ms", at_most=1000)
