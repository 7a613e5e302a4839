import os

import pytest

from hutch import image
from hutch._cli.image import main
from support import shared_data
from support.images import export


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HUTCH_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    """A folder that is the only source of packages, set as a user of pip would set it."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    folder = tmp_path / "wheels"
    folder.mkdir()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    return folder


@pytest.fixture
def scan_text(tmp_path):
    """Scans a requirements file, given as text or bytes, against the given records."""

    def scan(text, *records, **options):
        (tmp_path / "requirements.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        db = export(tmp_path / "osv.zip", *records) if records else None
        return image.scan(requirements="requirements.txt", db=db, **options)

    return scan


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        code = main([str(argument) for argument in arguments], {})
        return code, *capsys.readouterr()

    return run


@pytest.fixture
def pypi_advisories():
    return shared_data("osv-pypi.zip")
