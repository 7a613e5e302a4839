"""`hutch mcp`: a code interpreter for language models, on standard input and output."""

import argparse
import asyncio
import importlib.util
from typing import Any

from .._errors import UnavailableError
from .._text import MIN_CHARS


def main(argv: list[str], options: dict[str, Any]) -> int:
    parser = argparse.ArgumentParser(
        prog="hutch mcp",
        description="Serve a Python session to a language model, over MCP on standard input and output.",
        epilog="The sandbox's options are those of `hutch run --help`, and the model cannot change them. "
        "For example: hutch mcp --image data --timeout 1m",
    )
    parser.add_argument(
        "--max-chars",
        type=int,
        default=16_000,
        metavar="N",
        help="the longest account of one snippet (16000)",
    )
    max_chars = parser.parse_args(argv).max_chars
    if max_chars < MIN_CHARS:
        parser.error(f"--max-chars must be at least {MIN_CHARS}")
    if not importlib.util.find_spec("mcp") or not importlib.util.find_spec("mcp.server.mcpserver"):
        raise UnavailableError("`hutch mcp` needs version 2 of the MCP SDK: pip install 'mcp>=2,<3'")
    from .._mcp import serve

    asyncio.run(serve(options, max_chars))
    return 0
