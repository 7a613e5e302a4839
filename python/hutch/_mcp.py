"""The MCP server: one session, and tools that take code and files but no setting."""

import asyncio
import base64
import contextlib
import importlib.metadata
import urllib.parse
from collections.abc import AsyncIterator
from typing import Any, Literal

from mcp import types
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from ._async import AsyncSandbox, AsyncSession
from ._errors import HutchError, OptionError, SessionEndedError
from ._result import Result
from ._text import shorten, size_text

_MAX_IMAGES = 10
_MAX_FILE_BYTES = 4 << 20
_MAX_PACKAGE_CHARS = 4000
_IMAGE_SIGNATURES = {"image/png": b"\x89PNG\r\n\x1a\n", "image/jpeg": b"\xff\xd8\xff"}
_LIST_PACKAGES = """
import importlib.metadata
def packages():
    return sorted({f"{d.name} {d.version}" for d in importlib.metadata.distributions()}, key=str.lower)
"""
# A session gets its template before any snippet is known. Naming modules in one has them warm for the next.
_USUAL_IMPORTS = "if False: import asyncio, numpy, pandas, matplotlib"


class _Interpreter:
    """Each public method is a tool, and its docstring is what the model reads."""

    def __init__(self, box: AsyncSandbox, max_chars: int) -> None:
        self._box = box
        self._max_chars = max_chars
        self._session = box.session()
        self._turn = asyncio.Lock()
        self._background: set[asyncio.Future[Any]] = set()

    async def run_python(self, code: str) -> types.CallToolResult:
        async with self._using() as session:
            running = asyncio.ensure_future(session.run(code))
            try:
                # Cancelling the snippet's own task would end the session; an interrupt keeps its state.
                result = await asyncio.shield(running)
            except asyncio.CancelledError:
                self._leave_running(asyncio.gather(running, session.interrupt(), return_exceptions=True))
                raise
            if result.session_ended:
                self._session = self._box.session()
        return _account(result, self._max_chars)

    async def put_file(self, path: str, content: str, encoding: Literal["text", "base64"] = "text") -> str:
        """Write a file into the Python session's working folder, replacing any with that relative path."""
        data = content.encode(errors="replace") if encoding == "text" else _from_base64(content)
        if data is None:
            raise ToolError("the content is not valid base64")
        async with self._using() as session:
            await session.write_file(_relative(path), data)
        return f"wrote {path} ({size_text(len(data))})"

    async def get_file(self, path: str) -> types.CallToolResult:
        """Fetch a file of up to 4 MiB from the Python session's working folder: text, an image or bytes."""
        async with self._using() as session:
            data = await session.read_file(_relative(path))
        if len(data) > _MAX_FILE_BYTES:
            raise ToolError(
                f"{path} is {size_text(len(data))}, over 4 MiB; split or shrink it with run_python"
            )
        return types.CallToolResult(content=[_image(data) or _text_or_blob(_relative(path), data)])

    async def list_files(self) -> str:
        """List the files in the Python session's working folder."""
        async with self._using() as session:
            return shorten("\n".join(await session.list_files()), self._max_chars) or "(no files)"

    async def reset(self) -> str:
        """End the Python session and start an empty one. All variables and files are lost."""
        ending, self._session = self._session, self._box.session()
        await ending.close()
        return "a new session has started"

    def _leave_running(self, work: asyncio.Future[Any]) -> None:
        self._background.add(work)
        work.add_done_callback(self._background.discard)

    @contextlib.asynccontextmanager
    async def _using(self) -> AsyncIterator[AsyncSession]:
        """Calls take turns, so that a cancelled one interrupts no snippet but its own."""
        async with self._turn:
            session = self._session
            try:
                yield session
            except OptionError as error:
                raise ToolError(str(error)) from None
            except HutchError as error:
                if session is self._session:
                    await self.reset()
                cause = error if isinstance(error, SessionEndedError) else f"the sandbox failed: {error}"
                raise ToolError(f"{cause}. A new one has started, with no variables or files") from None


def _relative(path: str) -> str:
    """Models often repeat the absolute path that their code printed."""
    return path.removeprefix("/workspace/")


def _from_base64(text: object) -> bytes | None:
    try:
        return base64.b64decode("".join(text.split()), validate=True) if isinstance(text, str) else None
    except ValueError:
        return None


def _image(data: bytes | None) -> types.ImageContent | None:
    """The type comes from the bytes: a model's API may refuse a whole conversation over one wrong label."""
    for mime, signature in _IMAGE_SIGNATURES.items():
        if data and data.startswith(signature) and len(data) <= _MAX_FILE_BYTES:
            return types.ImageContent(type="image", data=base64.b64encode(data).decode(), mime_type=mime)
    return None


def _text_or_blob(path: str, data: bytes) -> types.TextContent | types.EmbeddedResource:
    with contextlib.suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return types.TextContent(type="text", text=data.decode())
    blob = types.BlobResourceContents(
        uri=f"hutch:///workspace/{urllib.parse.quote(path)}",
        mime_type="application/octet-stream",
        blob=base64.b64encode(data).decode(),
    )
    return types.EmbeddedResource(type="resource", resource=blob)


def _account(result: Result, max_chars: int) -> types.CallToolResult:
    offered = [data for each in result.outputs if (data := each.get("image/png") or each.get("image/jpeg"))]
    images = [image for data in offered[:_MAX_IMAGES] if (image := _image(_from_base64(data)))]
    text = result.to_text(max_chars)
    if len(images) < len(offered):
        text += f"\n{len(offered) - len(images)} images were left out: at most 10, of 4 MiB each, are shown"
    content: list[types.ContentBlock] = [types.TextContent(type="text", text=text), *images]
    return types.CallToolResult(content=content, is_error=not result.ok)


async def _packages(box: AsyncSandbox) -> str:
    """Only a guest knows what it can import. The operator's limits are meant for the model's code."""
    found = await box.call(
        _LIST_PACKAGES, "packages", timeout="5m", cpu_time="5m", memory="512m", output="8m"
    )
    if not found.ok:
        return "the standard library, and any that importlib.metadata.distributions() lists"
    if not found.value:
        return "the standard library only"
    return "the standard library, " + shorten(", ".join(found.value), _MAX_PACKAGE_CHARS)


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
    mounts = ", ".join(mount.rpartition(":")[2] for mount in options.get("mounts") or ())
    lines = [
        f"Run Python {box.info.python} in a sandboxed session, as in a notebook. Variables, imports and "
        "files last between calls. You get back what was printed, the last expression's value, any error and "
        "the names of new files. Top-level await works. matplotlib figures, PIL images and what you pass to "
        "display() come back as images or text. The working folder is /workspace.",
        f"Packages: {await _packages(box)}. No others can be installed.",
        f"Network: HTTP and HTTPS to these hosts only: {hosts}." if hosts else "Network: none.",
        f"Limits: {limits}. Time and output count for each call, and code that passes them is interrupted; "
        "passing the memory limit ends the session. Sizes are in bytes (k, m, g). You cannot raise a limit.",
    ]
    return "\n".join([*lines, f"Read-only data: {mounts}."] if mounts else lines)


async def _warm_usual_imports(box: AsyncSandbox) -> None:
    async with box.session() as session:
        await session.run(_USUAL_IMPORTS)


async def serve(options: dict[str, Any], max_chars: int) -> None:
    async with AsyncSandbox(**options) as box:
        interpreter = _Interpreter(box, max_chars)
        server = MCPServer("hutch", version=importlib.metadata.version("hutch"), log_level="WARNING")
        reads = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
        writes = types.ToolAnnotations(open_world_hint=False)
        runs = types.ToolAnnotations(open_world_hint=bool(options.get("allow_hosts")))
        server.add_tool(interpreter.run_python, description=await _describe(box, options), annotations=runs)
        server.add_tool(interpreter.put_file, annotations=writes, structured_output=False)
        server.add_tool(interpreter.get_file, annotations=reads)
        server.add_tool(interpreter.list_files, annotations=reads, structured_output=False)
        server.add_tool(interpreter.reset, annotations=writes, structured_output=False)
        await _warm_usual_imports(box)
        await server.run_stdio_async()
