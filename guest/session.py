"""A session: snippets in one namespace, as in a notebook."""

import _signal  # type: ignore[import-not-found]
import _thread
import builtins
import io
import os
import sys

from . import builtin_module, channel, errors, host, program, values

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _ast
    from types import CodeType
    from typing import Any

    from .program import Steps
else:
    _ast = builtin_module("_ast")

_SOURCES = "/tmp/snippets"
_AWAIT = _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
_CO_COROUTINE = 0x80
_PLAIN = (type(None), bool, int, float, str, bytes, list, tuple, dict)


def serve(job: program.Program) -> "Steps[None]":
    session = _Session(job.namespace)
    _signal.signal(_signal.SIGINT, session.on_interrupt)
    request = channel.parse(channel.receive()[1])
    pid = os.getpid()
    while True:
        returned = yield from session.run(request)
        program.flush_streams()
        if os.getpid() != pid:
            os._exit(0 if returned else 1)
        request = host.conversation.finish_snippet(channel.DONE, b"\0" if returned else b"\1")


class _Session:
    def __init__(self, namespace: "dict[str, Any]") -> None:
        self._namespace = namespace
        self._count = 0
        self._loop: Any = None

    def on_interrupt(self, number: int, frame: "Any") -> None:
        """Raise in the snippet's own code only: between snippets there is nothing to interrupt."""
        if host.conversation.speaker == _thread.get_ident():
            host.conversation.interrupted = True
            return
        while frame is not None and frame.f_back is not None:
            frame = frame.f_back
        if frame is not None and frame.f_code.co_name != "_live":
            raise KeyboardInterrupt

    def run(self, request: channel.Record) -> "Steps[bool]":
        self._count += 1
        source, path = request["code"][0], f"{_SOURCES}/{self._count}.py"
        if "env" in request:
            program.set_variables(request)
        sys.stdin = io.TextIOWrapper(io.BytesIO(request.get("stdin", [b""])[0]), encoding="utf-8")
        # The folder's time may not have moved since it was listed, though a file has been added.
        sys.path_importer_cache.pop(program.WORKSPACE, None)
        parts, error = yield self._compile, (source, path)
        value = None
        if any(code.co_flags & _CO_COROUTINE for code in parts or ()):
            value, error = yield self._await, (self._evaluate(parts),)
        else:
            for code in parts or ():
                if error is None:
                    value, error = yield eval, (code, self._namespace)
        if error is None and value is not None:
            error = (yield self._present, (value,))[1]
        # Drawing could outlast the grace that an interrupted snippet has; the figures wait for the next.
        if "matplotlib.pyplot" in sys.modules and not isinstance(error, KeyboardInterrupt):
            yield host.show_figures, ()
        if error is not None:
            _keep_source(source, path)
            text, _ = yield from errors.show(error)
            yield errors.report, (error, text)
        return error is None

    def _compile(self, source: bytes, path: str) -> "list[CodeType]":
        """The statements, then the last expression if the snippet ends with one."""
        tree: Any = compile(source, path, "exec", _ast.PyCF_ONLY_AST | _AWAIT, dont_inherit=True)
        ends_in_expression = tree.body and _is_shown(tree.body[-1], source)
        last = tree.body.pop().value if ends_in_expression else None
        parts = [compile(tree, path, "exec", _AWAIT, dont_inherit=True)] if tree.body else []
        if last is not None:
            parts.append(compile(_ast.Expression(last), path, "eval", _AWAIT, dont_inherit=True))
        if any(type(constant) is type(code) for code in parts for constant in code.co_consts):
            _keep_source(source, path)
        return parts

    async def _evaluate(self, parts: "list[CodeType]") -> object:
        """If one part awaits, all run inside the loop: the first may create the task that the last awaits."""
        for code in parts:
            value = eval(code, self._namespace)
            if code.co_flags & _CO_COROUTINE:
                value = await value
        return value

    def _await(self, coroutine: "Any") -> "Any":
        """One loop serves the whole session, so that its tasks and connections outlive a snippet."""
        import asyncio

        if self._loop is None or self._loop.is_closed():
            self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        task = self._loop.create_task(coroutine)
        try:
            return self._loop.run_until_complete(task)
        except BaseException as error:
            if not task.cancel() and not task.cancelled():
                task.exception()  # or asyncio would report it again, in some later snippet
            entry = error.__traceback__
            while entry and not entry.tb_frame.f_code.co_filename.startswith(_SOURCES):
                entry = entry.tb_next
            error.__traceback__ = entry
            raise

    def _present(self, value: object) -> None:
        vars(builtins)["_"] = value
        if sys.displayhook is not sys.__displayhook__:
            sys.displayhook(value)
            return
        try:
            data = values.encode(value)
        except (TypeError, ValueError):
            data = None
        if data is not None:
            host.conversation.say(channel.VALUE, data)
        if data is None or _is_rich(value):
            host.display(value)


def _is_shown(statement: "Any", source: bytes) -> bool:
    """As in a notebook, a semicolon after the last expression hides it."""
    if not isinstance(statement, _ast.Expr):
        return False
    if b";" not in source:
        return True
    lines = source.removeprefix(b"\xef\xbb\xbf").splitlines()
    return not lines[(statement.end_lineno or 1) - 1][statement.end_col_offset :].lstrip().startswith(b";")


def _is_rich(value: object) -> bool:
    kind = type(value)
    return kind not in _PLAIN and any(name.startswith("_repr_") and name.endswith("_") for name in dir(kind))


def _keep_source(source: bytes, path: str) -> None:
    """Tracebacks and `inspect` read source from files. It is written only when they may want it."""
    try:
        os.makedirs(_SOURCES, exist_ok=True)
        with open(path, "wb") as file:
            file.write(source)
    except OSError:
        pass  # the disk is full, so the traceback has no source lines
