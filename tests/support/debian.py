"""Packages of another Debian release, unpacked into the cache. Nothing is installed."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from . import cache_folder

_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def _archive():
    """Where this machine's apt gets Debian's packages."""
    command = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"]
    found = subprocess.check_output(command, text=True).split()
    assert found, "apt has no Debian source, or has not read its lists: run apt-get update"
    return found[0]


def _download(release, package, folder):
    (folder / "lists/partial").mkdir(parents=True)
    (folder / "sources.list").write_text(f"deb [signed-by={_KEYRING}] {_archive()} {release} main\n")
    settings = {
        "Dir::Etc::SourceList": folder / "sources.list",
        "Dir::Etc::SourceParts": "/dev/null",
        "Dir::State::Lists": folder / "lists",
        "Dir::State::status": "/dev/null",
        "Dir::Cache": folder,
        "Acquire::Languages": "none",
        "Acquire::Retries": 3,
        "APT::Sandbox::User": "root",
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    subprocess.run([*apt, "--error-on=any", "update"], check=True)
    subprocess.run([*apt, "download", package], cwd=folder, check=True)
    return next(folder.glob("*.deb"))


def unpacked(release, package) -> Path:
    """The folder that holds the package's files. apt checks them against the archive's signatures."""
    with cache_folder(f"{package}-{release}") as folder:
        if not folder.exists():
            draft = folder.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            with tempfile.TemporaryDirectory() as scratch:
                file = _download(release, package, Path(scratch))
                subprocess.run(["dpkg-deb", "--extract", file, draft], check=True)
            draft.rename(folder)
    return folder
