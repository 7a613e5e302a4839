"""Runs one program in the browser's Pyodide as `python main.py` would, and reports how it ended."""

import atexit
import binascii
import builtins
import contextlib
import gc
import io
import json
import linecache
import os
import sys
import traceback
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

WORKSPACE = Path("/workspace")
PROGRAM = "main.py"
REPR_METHODS = {
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "image/svg+xml": "_repr_svg_",
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "application/json": "_repr_json_",
}
# The supervisor keeps no more than these, and under Deno it refuses a message that is far larger.
MAX_FILES = 1000
MAX_ERROR_LENGTH = 65536

Outcome = dict[str, Any]


def prepare(job: dict[str, Any]) -> dict[str, bytes]:
    given = {name: bytes(data) for name, data in job["files"]}
    WORKSPACE.mkdir()
    for name, data in given.items():
        (WORKSPACE / name).parent.mkdir(parents=True, exist_ok=True)
        (WORKSPACE / name).write_bytes(data)
    os.chdir(WORKSPACE)
    del os.environ["PYTHONUNBUFFERED"]
    os.environ.update(job["env"])
    if search_path := os.environ.get("PYTHONPATH"):
        sys.path[1:1] = map(os.path.abspath, search_path.split(os.pathsep))
    sys.argv[:] = [PROGRAM, *job["args"]]
    sys.dont_write_bytecode = True
    return given


def ask(thing: object, method: str, **keywords: None) -> object:
    """What one of Jupyter's `_repr_*_` methods returns. If it fails, the other formats still work."""
    if not hasattr(type(thing), method):
        return None
    try:
        answer = getattr(thing, method)(**keywords)
    except NotImplementedError:
        return None
    except Exception as error:
        where = f"{type(thing).__name__}.{method}"
        print(f"display: {where} failed: {type(error).__name__}: {error}", file=sys.stderr)
        return None
    return answer[0] if isinstance(answer, tuple) and len(answer) == 2 else answer


def bundle(thing: object) -> dict[str, object]:
    """Maps MIME types to JSON data. Binary data is base64 text, and text/plain is always there."""
    offered = ask(thing, "_repr_mimebundle_", include=None, exclude=None)
    raw = dict(offered) if isinstance(offered, dict) else {}
    raw |= {mime: ask(thing, method) for mime, method in REPR_METHODS.items() if mime not in raw}
    data: dict[str, object] = {"text/plain": repr(thing)}
    for mime, value in raw.items():
        if isinstance(value, bytes | bytearray):
            is_text = mime.startswith("text/") or mime.endswith(("xml", "json"))
            text = value if is_text else binascii.b2a_base64(value, newline=False)
            data[mime] = text.decode("utf-8", "replace")
        elif isinstance(value, str):
            data[mime] = value
        elif value is not None and mime.endswith("json"):
            with contextlib.suppress(TypeError, ValueError):
                data[mime] = json.loads(json.dumps(value), parse_constant=lambda _: None)
    return data


def execute(source: bytes) -> None:
    # Held by `sys.modules` alone, so that removing it there runs the program's finalizers.
    sys.modules["__main__"] = types.ModuleType("__main__")
    sys.modules["__main__"].__file__ = PROGRAM
    lines = io.StringIO(source.decode("utf-8-sig"), newline=None).readlines()
    linecache.cache[PROGRAM] = (len(source), None, lines, PROGRAM)
    exec(compile("".join(lines), PROGRAM, "exec", dont_inherit=True), vars(sys.modules["__main__"]))


def exit_code(request: SystemExit) -> int:
    if request.code is None or isinstance(request.code, int):
        return (request.code or 0) & 0xFF
    print(request.code, file=sys.stderr)
    return 1


def describe(error: BaseException) -> dict[str, str]:
    """Prints the traceback without this file's frames, and returns it as a result's `error`."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    with contextlib.suppress(Exception):
        sys.stderr.write(text)
    message = "<exception str() failed>"
    with contextlib.suppress(Exception):
        message = str(error)
    fields = {"type": type(error).__name__, "message": message, "traceback": text}
    return {name: value[:MAX_ERROR_LENGTH] for name, value in fields.items()}


def shut_down() -> None:
    atexit._run_exitfuncs()
    # A file that the program left open is flushed only when it is dropped.
    del sys.modules["__main__"]
    gc.collect()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def changed_files(given: dict[str, bytes], globs: list[str], room: int) -> list[tuple[str, bytes | None]]:
    """A file that does not fit is listed without data, which marks the result as truncated."""
    wanted = {path for pattern in globs for path in WORKSPACE.glob(pattern)}
    files: list[tuple[str, bytes | None]] = []
    for path in sorted(path for path in wanted if path.is_file() and not path.is_symlink()):
        name, size = str(path.relative_to(WORKSPACE)), path.stat().st_size
        if name in given and len(given[name]) == size and given[name] == path.read_bytes():
            continue
        files.append((name, path.read_bytes() if size <= room else None))
        room -= size if size <= room else 0
        if len(files) > MAX_FILES:
            break
    return files


def run(job: dict[str, Any], show: Callable[[str], None], report: Callable[[Outcome], None]) -> None:
    given = prepare(job)

    def finish(code: int, error: dict[str, str] | None = None) -> None:
        files = changed_files(given, job["collect"], job["outputBytes"])
        report({"code": code, "error": error, "files": files})

    def exit_at_once(code: int) -> None:
        finish(code)
        while True:  # The supervisor is about to end this worker.
            pass

    def display(*things: object) -> None:
        for thing in things:
            show(json.dumps(bundle(thing)))

    vars(os)["_exit"] = exit_at_once
    vars(builtins)["display"] = display
    code, error = 0, None
    try:
        execute(bytes(job["code"]))
    except SystemExit as request:
        code = exit_code(request)
    except BaseException as uncaught:
        code, error = 1, describe(uncaught)
    shut_down()
    finish(code, error)
