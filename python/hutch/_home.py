"""Where stored data lives. install_home() in src/base/install.c gives the same answer."""

import os
from pathlib import Path


def home() -> Path:
    if chosen := os.environ.get("HUTCH_HOME"):
        return Path(chosen).absolute()
    data = os.environ.get("XDG_DATA_HOME", "")
    return Path(data if os.path.isabs(data) else Path.home() / ".local/share", "hutch")
