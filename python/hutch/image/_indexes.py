"""The user's index settings. uv reads its own; pip's are translated for those who have set up only pip."""

import configparser
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from hutch._errors import OptionError
from hutch.image._text import read_text, read_toml

Options = dict[str, list[str]]
_PIP_KEYS = ("index-url", "extra-index-url", "find-links", "no-index", "trusted-host", "cert")
_UV_VARIABLES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_CONFIG_FILE")
_UV_KEYS = {"index", "index-url", "extra-index-url", "no-index"}


def _config_folders() -> list[Path]:
    shared = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    return [
        *map(Path, shared),
        Path("/etc"),
        Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"),
    ]


def _uv_names_an_index(start: Path) -> bool:
    if any(os.environ.get(name) for name in _UV_VARIABLES):
        return True
    near = [folder / name for folder in (start, *start.parents) for name in ("uv.toml", "pyproject.toml")]
    for file in filter(os.path.isfile, [*near, *(folder / "uv/uv.toml" for folder in _config_folders())]):
        table = read_toml(file)
        settings = table.get("tool", {}).get("uv", {}) if file.name == "pyproject.toml" else table
        if _UV_KEYS & {*settings, *settings.get("pip", {})}:
            return True
    return False


def _pip_files() -> Iterator[Path]:
    """pip's configuration files, from the lowest priority to the highest."""
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen != os.devnull:
        *shared, own = (folder / "pip/pip.conf" for folder in _config_folders())
        yield from (
            *shared,
            Path("/etc/pip.conf"),
            Path.home() / ".pip/pip.conf",
            own,
            Path(sys.prefix, "pip.conf"),
        )
        yield from [Path(chosen)] if chosen else []


def _pip_settings() -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    for file in filter(os.path.isfile, _pip_files()):
        try:
            parser.read_string(read_text(file), str(file))
        except configparser.Error:
            raise OptionError(f"cannot read pip's settings in {file}; mend or remove that file") from None
    sections = [parser[name] for name in ("global", "install") if name in parser]
    settings = {key.replace("_", "-"): value for section in sections for key, value in section.items()}
    return {
        key: os.environ.get(f"PIP_{key.upper().replace('-', '_')}", settings.get(key, ""))
        for key in _PIP_KEYS
    }


def inherited(uv_folder: Path | None = None) -> Options:
    """pip's settings, spelled as the options of a requirements file. `uv_folder` is where uv will run."""
    settings = _pip_settings()
    if settings["no-index"].lower() in ("0", "false", "no", "off"):
        del settings["no-index"]
    if _uv_names_an_index(uv_folder or Path.cwd()):
        settings = {key: value for key, value in settings.items() if key not in _UV_KEYS}
    options = {f"--{key}": value.split() for key, value in settings.items()}
    # pip skips a missing folder, but uv would fail.
    links = map(os.path.expanduser, options["--find-links"])
    options["--find-links"] = [
        link if "://" in link or not uv_folder else os.path.abspath(link)
        for link in links
        if "://" in link or os.path.exists(link)
    ]
    return {name: values for name, values in options.items() if values}


def merge(*sources: Options) -> Options:
    """From the lowest priority to the highest."""
    options: Options = {}
    for source in sources:
        options |= {name: options.get(name, []) + values for name, values in source.items() if values}
    return options


def for_uv(options: Options) -> tuple[list[str], dict[str, str]]:
    """Arguments and variables. An index goes in a variable, since anyone may read a command line."""
    arguments = [f"--find-links={link}" for link in options.get("--find-links", [])]
    arguments += [f"--allow-insecure-host={host}" for host in options.get("--trusted-host", [])]
    arguments += ["--no-index"] * ("--no-index" in options) + ["--prerelease=allow"] * ("--pre" in options)
    variables = {}
    if "--index-url" in options:
        variables["UV_DEFAULT_INDEX"] = options["--index-url"][-1]
    if "--extra-index-url" in options:
        variables["UV_INDEX"] = " ".join(
            [*options["--extra-index-url"], *os.environ.get("UV_INDEX", "").split()]
        )
    if "--cert" in options and "SSL_CERT_FILE" not in os.environ:
        variables["SSL_CERT_FILE"] = " ".join(options["--cert"])
    return arguments, variables
