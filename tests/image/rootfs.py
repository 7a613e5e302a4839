"""A minimal Debian 12 with Python, as a user would make one with debootstrap. It is kept between runs."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[2] / "build" / "cache" / "rootfs-bookworm"


def can_be_made() -> bool:
    return FOLDER.exists() or (os.geteuid() == 0 and bool(shutil.which("debootstrap")))


def debian_rootfs() -> Path:
    FOLDER.parent.mkdir(parents=True, exist_ok=True)
    with FOLDER.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Two test processes may ask at the same time.
        if not FOLDER.exists():
            _make()
    return FOLDER


def _make() -> None:
    draft = FOLDER.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    # In a mount namespace of its own, so that a debootstrap that dies leaves nothing mounted.
    debootstrap = ["unshare", "--mount", "debootstrap", "--variant=minbase", "--include=python3"]
    subprocess.run([*debootstrap, "bookworm", draft], check=True, stdout=subprocess.DEVNULL)
    draft.rename(FOLDER)


if __name__ == "__main__":
    debian_rootfs()
