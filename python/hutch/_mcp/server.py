"""Starts the server: its Sandbox, its tools, and what the model is told of them."""

import inspect
from typing import Any

from mcp import types

from .._async import AsyncSandbox
from .._text import parse_seconds, shorten
from .files import FileTools
from .keeper import Keeper
from .running import RunningTools
from .sdk import MCPServer, new_server

_MAX_PACKAGE_CHARS = 4000
_LIST_PACKAGES = """
import importlib.metadata
def packages():
    return sorted({f"{d.name} {d.version}" for d in importlib.metadata.distributions()}, key=str.lower)
"""
# A session starts before its code is known. Naming these modules once has later sessions preload them.
_USUAL_IMPORTS = "if False: import asyncio, numpy, pandas, matplotlib"


async def _packages(box: AsyncSandbox) -> str:
    """Asks a guest what it can import. This sets its own limits, since the operator's may be too tight."""
    found = await box.call(
        _LIST_PACKAGES, "packages", timeout="5m", cpu_time="5m", memory="512m", output="8m"
    )
    if not found.ok:
        return "the standard library, and any that importlib.metadata.distributions() lists"
    if not found.value:
        return "the standard library only"
    return "the standard library, " + shorten(", ".join(found.value), _MAX_PACKAGE_CHARS)


def _describe_folders(options: dict[str, Any]) -> list[str]:
    kinds = {
        "mounts": "Read-only data",
        "overlays": "Your own copy of the user's files, whose originals you cannot change",
        "writable": "Other writable folders",
    }
    paths = {name: ", ".join(each.rpartition(":")[2] for each in options.get(name) or ()) for name in kinds}
    return [f"{label}: {paths[name]}." for name, label in kinds.items() if paths[name]]


async def _describe(box: AsyncSandbox, options: dict[str, Any]) -> str:
    facts = box._supervisor.facts
    names = (
        "timeout",
        "cpu_time",
        "output",
        "memory",
        "disk",
        "processes",
        "cpus",
        "idle_timeout",
        "lifetime",
    )
    limits = ", ".join(f"{name}={facts[name]}" for name in names if name in facts)
    hosts = ", ".join(options.get("allow_hosts") or ())
    folders = (
        "Use relative paths, or the tempfile module: you cannot write to /tmp or /workspace."
        if box.info.isolation == "landlock"
        else f"The working folder is {_workdir(options)}."
    )
    after_limit = (
        "Code that crashes Python, runs out of memory or cannot be interrupted is undone, and earlier "
        "variables and files are kept."
        if "checkpoints" in facts
        else "If Python itself passes it, the variables are lost, but the working folder's files are kept."
    )
    lines = [
        f"Run Python {box.info.python} in a sandboxed session, as in a notebook. Variables, imports and "
        "files last between calls. You get back what was printed, the last expression's value, any error and "
        "the names of new files. Top-level await works. matplotlib figures, PIL images and what you pass to "
        f"display() come back as images or text. {folders}",
        "!command, %%bash, %%writefile, %cd and %time work as in IPython.",
        f"Packages: {await _packages(box)}. "
        + ("Add others with %pip install NAME." if options.get("install") else "No others can be installed."),
        f"Network: HTTP and HTTPS to these hosts only: {hosts}." if hosts else "Network: none.",
        f"Limits: {limits}. Time and output count for each call, and code that passes them is interrupted. "
        f"At the memory limit, child processes are killed first. {after_limit} "
        "Sizes are in bytes (k, m, g). You cannot raise a limit.",
    ]
    return "\n".join([*lines, *_describe_folders(options)])


async def _warm_usual_imports(box: AsyncSandbox) -> None:
    async with box.session() as session:
        await session.run(_USUAL_IMPORTS)


def _workdir(options: dict[str, Any]) -> str:
    return options.get("workdir") or "/workspace"


async def _add_tools(server: MCPServer, box: AsyncSandbox, options: dict[str, Any], max_chars: int) -> None:
    keeper = Keeper(box, options)
    running = RunningTools(keeper, max_chars, parse_seconds(box._supervisor.facts["timeout"]))
    files = FileTools(keeper, max_chars, _workdir(options))
    hints = types.ToolAnnotations.model_validate
    reads = hints({"readOnlyHint": True, "openWorldHint": False})
    writes = hints({"openWorldHint": False})
    runs = hints({"openWorldHint": bool(options.get("allow_hosts") or options.get("install"))})
    tools: list[tuple[types.ToolAnnotations, list[Any]]] = [
        (reads, [files.get_file, files.read_file, files.list_files]),
        (writes, [files.put_file, files.edit_file, running.reset]),
    ]
    if box.info.isolation != "wasm":  # which has no processes
        commands = [running.run_command, running.start_process, running.read_process]
        tools += [(runs, commands), (writes, [running.stop_process]), (reads, [files.list_dir])]
    server.add_tool(running.run_python, description=await _describe(box, options), annotations=runs)
    for annotations, group in tools:
        for tool in group:
            server.add_tool(
                tool, description=inspect.getdoc(tool), annotations=annotations, structured_output=False
            )


async def serve(options: dict[str, Any], max_chars: int) -> None:
    async with AsyncSandbox(**options) as box:
        server = new_server()
        await _add_tools(server, box, options, max_chars)
        await _warm_usual_imports(box)
        await server.run_stdio_async()
