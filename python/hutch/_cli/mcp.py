"""`hutch mcp`: a code interpreter for language models, on standard input and output."""

import argparse
import asyncio
import importlib.metadata
from typing import Any

from packaging.version import Version

from .._errors import UnavailableError
from .._text import MIN_CHARS

_OLDEST_SDK = (1, 24)  # as in the `mcp` extra


def _sdk_version() -> tuple[int, ...]:
    try:
        return Version(importlib.metadata.version("mcp")).release
    except importlib.metadata.PackageNotFoundError:
        return ()


def main(argv: list[str], options: dict[str, Any]) -> int:
    parser = argparse.ArgumentParser(
        prog="hutch mcp",
        description="Serve a Python session, a shell and files to a language model, over MCP on standard "
        "input and output.",
        epilog="The sandbox's options are those of `hutch run --help`, and the model cannot change them. "
        "The default limits are larger: up to 4g of memory and 4 CPUs, and 10m for each call. "
        "For example: hutch mcp --image data --timeout 1m",
    )
    parser.add_argument(
        "--max-chars",
        type=int,
        default=16_000,
        metavar="N",
        help="the most text returned for one call (16000)",
    )
    max_chars = parser.parse_args(argv).max_chars
    if max_chars < MIN_CHARS:
        parser.error(f"--max-chars must be at least {MIN_CHARS}")
    if not _OLDEST_SDK <= _sdk_version() < (3,):
        raise UnavailableError("`hutch mcp` needs the MCP SDK: pip install 'mcp>=1.24,<3'")
    from .._mcp.server import serve

    asyncio.run(serve(options, max_chars))
    return 0
