"""Where images, advisory data and the default policy live."""

import os
from pathlib import Path


def home() -> Path:
    if chosen := os.environ.get("HUTCH_HOME"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "hutch")
