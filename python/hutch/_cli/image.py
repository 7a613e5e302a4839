"""`hutch image`: a thin layer over `hutch.image`."""

import argparse
import io
import json
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from hutch import image
from hutch._errors import HutchError, OptionError
from hutch.image._inventory import ISOLATIONS
from hutch.image._table import columns
from hutch.image._text import count, printable
from hutch.image._update import EXPORTS

_EXAMPLES = """examples:
  hutch image update-db
  hutch image build data pandas matplotlib --preload pandas
  hutch image build slim numpy --from python:3.12-slim
  hutch run --image data analyse.py
  hutch image scan data
  hutch image scan -r requirements.txt --json"""
_SCAN_EXITS = """exit status: 1 with findings; 125 if it could not scan, or a Python package or a line of
a requirements file was not checked; else 0. With --strict, 125 if anything was not checked."""
_COULD_NOT_SCAN = 125

Arguments = argparse.Namespace


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message}; see `{self.prog} --help`")


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _emit(document: Any, output: str | None = None) -> None:
    text = document if isinstance(document, str) else json.dumps(document, indent=2)
    if output:
        Path(output).write_text(text + "\n", "utf-8")
    else:
        print(text)


def _keywords(arguments: Arguments, *names: str) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names}


@contextmanager
def _stopping_on_sigterm() -> Iterator[None]:
    """Lets a build that is told to stop remove what it has downloaded."""
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _build(arguments: Arguments) -> int:
    sources = _keywords(arguments, "requirements", "lock", "from_", "index_url", "find_links", "no_index")
    with _stopping_on_sigterm():
        built = image.build(
            arguments.name,
            arguments.packages,
            preload=[module.strip() for listed in arguments.preload for module in listed.split(",")],
            progress=None if arguments.quiet else _say,
            **sources,
            **_keywords(arguments, "python", "rootfs", "policy", "db"),
        )
    size = count(len(built.packages), "package") + ("" if built.scanned else ", unscanned")
    _emit(built.to_json() if arguments.json else f"Built {built.name} ({size}): {built.digest}")
    return 0


def _subject(arguments: Arguments) -> dict[str, Any]:
    return _keywords(arguments, "name", "requirements", "python", "site_packages", "rootfs", "isolation")


def _scan(arguments: Arguments) -> int:
    report = image.scan(**_subject(arguments), db=arguments.db, policy=arguments.policy)
    render = {"table": report.to_table, "json": report.to_json, "sarif": report.to_sarif}[arguments.format]
    _emit(render(), arguments.output)
    if report.status == "findings":
        return 1
    vital = [
        gap for gap in report.not_checked if arguments.strict or gap.kind == "python" or not report.checked
    ]
    if vital:
        _say(printable(f"hutch: could not scan {vital[0].subject}: {vital[0].reason}"))
    return _COULD_NOT_SCAN if vital else 0


def _sbom(arguments: Arguments) -> int:
    _emit(image.sbom(**_subject(arguments)), arguments.output)
    return 0


def _list(arguments: Arguments) -> int:
    images = image.list_images()
    if arguments.json:
        _emit([one.to_json() for one in images])
    elif not images:
        _say("No images yet. Make one with `hutch image build NAME PACKAGE...`.")
    else:
        rows = [
            [
                i.name,
                i.python_version,
                str(len(i.packages)),
                "yes" if i.scanned else "no",
                i.created[:10],
                i.digest[:19],
            ]
            for i in images
        ]
        _emit("\n".join(columns([["NAME", "PYTHON", "PACKAGES", "SCANNED", "BUILT", "DIGEST"], *rows])))
    return 0


def _show(arguments: Arguments) -> int:
    found = image.show(arguments.name)
    if arguments.lock:
        _emit(found.lock.read_text("utf-8").rstrip("\n"))
    elif arguments.json:
        _emit(found.to_json())
    else:
        facts = [
            ("name", found.name),
            ("digest", found.digest),
            ("python", f"{found.python_version} ({found.python})"),
            *([("from", f"{found.base.reference} ({found.base.digest})")] if found.base else []),
            ("rootfs", found.rootfs or "none"),
            ("preload", ", ".join(found.preload) or "none"),
            ("built", found.created + ("" if found.scanned else ", unscanned")),
            ("lock", str(found.lock)),
        ]
        _emit("\n".join([*columns(facts), "", *columns([("PACKAGE", "VERSION"), *found.packages.items()])]))
    return 0


def _verify(arguments: Arguments) -> int:
    problems = image.verify(arguments.name)
    text = "\n".join(map(printable, problems)) or f"{arguments.name} is as it was built."
    _emit({"intact": not problems, "problems": problems} if arguments.json else text)
    return 1 if problems else 0


def _remove(arguments: Arguments) -> int:
    for name in arguments.names:
        image.remove(name)
        print(f"Removed {name}")
    return 0


def _update_db(arguments: Arguments) -> int:
    for path in image.update_db(arguments.ecosystems, db=arguments.db, url=arguments.url, progress=_say):
        print(path)
    return 0


def _add_json(parser: _Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def _add_environment(parser: _Parser) -> None:
    add = parser.add_argument
    add("-r", "--requirements", "--requirement", action="append", metavar="FILE", help="a requirements file")
    add(
        "--python", metavar="PATH", help="the interpreter; a path inside the root file system if there is one"
    )
    add("--rootfs", metavar="DIR", help="an unpacked root file system in place of the host's")


def _add_vetting(parser: _Parser) -> None:
    parser.add_argument("--db", action="append", metavar="PATH", help="OSV data: a zip file or a folder")
    parser.add_argument("--policy", metavar="FILE", help="default: policy.toml in HUTCH_HOME, if it is there")


def _add_subject(parser: _Parser) -> None:
    parser.add_argument(
        "name", nargs="?", metavar="NAME", help="an image; default: what a guest sees without one"
    )
    _add_environment(parser)
    parser.add_argument(
        "--site-packages", action="store_true", help="also the interpreter's installed packages"
    )
    parser.add_argument("--isolation", choices=ISOLATIONS, help="also this tier's own parts")
    parser.add_argument("-o", "--output", metavar="FILE", help="write here, not to stdout")


def _build_arguments(parser: _Parser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME")
    add(
        "packages",
        nargs="*",
        default=[],
        metavar="PACKAGE",
        help="such as pandas, 'numpy<3' or a wheel's path",
    )
    add("--lock", metavar="FILE", help="rebuild exactly from a pylock.toml")
    add(
        "--from",
        dest="from_",
        metavar="REFERENCE",
        help="a container image to build on: python:3.12-slim, oci:DIR or docker-archive:FILE",
    )
    _add_environment(parser)
    add(
        "--preload", action="append", default=[], metavar="MODULE", help="imported before any run, by default"
    )
    _add_vetting(parser)
    add("-i", "--index-url", metavar="URL", help="default: as uv or pip is set up")
    add("-f", "--find-links", action="append", metavar="DIR", help="a folder of wheels")
    add("--no-index", action="store_true", help="use only --find-links")
    add("-q", "--quiet", action="store_true", help="show no progress")
    _add_json(parser)


def _scan_arguments(parser: _Parser) -> None:
    parser.epilog = _SCAN_EXITS
    _add_subject(parser)
    _add_vetting(parser)
    parser.add_argument("--strict", action="store_true", help="fail if anything at all was not checked")
    parser.add_argument("--format", choices=("table", "json", "sarif"), default="table")
    for name in ("json", "sarif"):
        parser.add_argument(
            f"--{name}", dest="format", action="store_const", const=name, help=f"--format {name}"
        )


def _name_arguments(parser: _Parser) -> None:
    parser.add_argument("name", metavar="NAME")
    _add_json(parser)


def _show_arguments(parser: _Parser) -> None:
    _name_arguments(parser)
    parser.add_argument("--lock", action="store_true", help="print its pylock.toml")


def _remove_arguments(parser: _Parser) -> None:
    parser.add_argument("names", nargs="+", metavar="NAME")


def _update_arguments(parser: _Parser) -> None:
    add = parser.add_argument
    add("ecosystems", nargs="*", metavar="ECOSYSTEM", help="default: those needed or stored")
    add("--db", metavar="DIR", help="store them here, not under HUTCH_HOME")
    add("--url", default=EXPORTS, help="a mirror of OSV's exports")


_COMMANDS: dict[str, tuple[str, Callable[[_Parser], None], Callable[[Arguments], int]]] = {
    "build": ("Resolve, lock, vet and install packages as an image", _build_arguments, _build),
    "scan": ("Match what a guest can see against advisory data", _scan_arguments, _scan),
    "list": ("List the images", _add_json, _list),
    "show": ("Describe an image", _show_arguments, _show),
    "verify": ("Check that no file of an image has changed", _name_arguments, _verify),
    "sbom": ("Write a CycloneDX bill of materials", _add_subject, _sbom),
    "remove": ("Delete images", _remove_arguments, _remove),
    "update-db": ("Download OSV's advisory data", _update_arguments, _update_db),
}


def _usage() -> str:
    commands = "\n".join(f"  {name:<11}{summary}" for name, (summary, _, _) in _COMMANDS.items())
    return f"usage: hutch image COMMAND [--help] ...\n\ncommands:\n{commands}\n\n{_EXAMPLES}"


def _dispatch(argv: list[str]) -> int:
    if argv[:1] in (["-h"], ["--help"], ["help"]):
        print(_usage())
        return 0
    if not argv or argv[0] not in _COMMANDS:
        problem = f"unknown command {argv[0]!r}" if argv else "a command is needed"
        raise OptionError(f"{problem}\n{_usage()}")
    summary, add_arguments, run = _COMMANDS[argv[0]]
    parser = _Parser(prog=f"hutch image {argv[0]}", description=f"{summary}.", allow_abbrev=False)
    add_arguments(parser)
    return run(parser.parse_intermixed_args(argv[1:]))


def main(argv: list[str], options: dict[str, Any]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            errors="backslashreplace"
        )  # Advisories may hold characters that the locale cannot encode.
    try:
        code = _dispatch(argv)
        sys.stdout.flush()
        return code
    except BrokenPipeError:
        # The reader, such as `head`, has closed the pipe. Stop Python from flushing to it at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        # An uncaught exception would exit 1, which means "findings".
        raise HutchError(str(error)) from error
