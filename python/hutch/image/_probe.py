"""Prints facts about the interpreter that runs it, as JSON. It is sent as source, and never imported."""

import json
import os
import platform
import site
import sys
import sysconfig


def markers() -> dict[str, str]:
    return {
        "implementation_name": sys.implementation.name,
        "implementation_version": ".".join(map(str, sys.implementation.version[:3])),
        "platform_machine": platform.machine(),
        "platform_python_implementation": platform.python_implementation(),
        "python_full_version": platform.python_version(),
        "python_version": ".".join(platform.python_version_tuple()[:2]),
    }


def site_folders() -> list[str]:
    """What `site` would add. `site` is not run, because it would execute the packages' .pth files."""
    environment = os.path.dirname(os.path.dirname(sys.executable))
    prefixes = [sys.base_prefix]
    if os.path.isfile(config := os.path.join(environment, "pyvenv.cfg")):
        with open(config, encoding="utf-8") as file:
            shared = "include-system-site-packages=true" in file.read().lower().replace(" ", "")
        prefixes = [environment, *prefixes] if shared else [environment]
        sys.prefix = environment  # Debian's `site` picks its folder names by this.
    return [folder for folder in site.getsitepackages(prefixes) if os.path.isdir(folder)]


def libc() -> str:
    try:
        return os.confstr("CS_GNU_LIBC_VERSION") or "musl"
    except (ValueError, OSError):
        return "musl"


if __name__ == "__main__":
    facts = {
        "executable": os.path.realpath(getattr(sys, "_base_executable", sys.executable)),
        "cache_tag": sys.implementation.cache_tag,
        "free_threaded": bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
        "libc": libc(),
        "markers": markers(),
        "site_folders": site_folders(),
    }
    print(json.dumps(facts))
