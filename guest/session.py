"""A session: snippets in one namespace, as in a notebook."""

import _signal  # type: ignore[import-not-found]
import _thread
import builtins
import os
import sys

from . import (
    builtin_module,
    channel,
    errors,
    folders,
    host,
    ipython_imports,
    last_value,
    program,
    snippet_source,
    stdio,
    user_site,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _ast
    from types import CodeType
    from typing import Any

    from .program import Steps
else:
    _ast = builtin_module("_ast")

_CO_COROUTINE = 0x80
_CONTEXT_FIELDS = ("context", "restart", "cwd", "local_env")


def serve(job: program.Program) -> "Steps[None]":
    session = _Session(job.namespace)
    _signal.signal(_signal.SIGINT, session.on_interrupt)
    request = host.control.first_snippet()
    pid = os.getpid()
    while True:
        returned = yield from session.run(request)
        session.streams.end_snippet()
        if session.contexts:
            session.contexts.leave()
        program.flush_streams()
        if os.getpid() != pid:
            os._exit(0 if returned else 1)
        request = host.control.finish_snippet(channel.GUEST_DONE, b"\0" if returned else b"\1")


class _Session:
    def __init__(self, namespace: "dict[str, Any]") -> None:
        self._namespace = namespace
        self._count = 0
        self._ignores_interrupts = False
        self._loop: Any = None
        self._magics: Any = None
        self._compiler = snippet_source.Compiler()
        self.streams = stdio.SessionStreams()
        self.contexts: Any = None
        user_site.set_up(namespace)
        self._first_names = dict(namespace)
        ipython_imports.install()

    def on_interrupt(self, number: int, frame: "Any") -> None:
        """Raise KeyboardInterrupt in the snippet's code. Ignore a signal that comes between snippets."""
        if self._ignores_interrupts:
            return
        if host.control.sending_thread == _thread.get_ident():
            host.control.interrupted = True
            return
        while frame is not None and frame.f_back is not None:
            frame = frame.f_back
        if frame is not None and frame.f_code.co_name != "_main_steps":
            raise KeyboardInterrupt

    def run(self, request: channel.Record) -> "Steps[bool]":
        self._count += 1
        source, path = snippet_source.dedent(request["code"][0]), f"{_sources()}/{self._count}.py"
        if "env" in request:
            program.set_variables(request)
        self.streams.begin_snippet(request["stdin"][0] if "stdin" in request else None)
        # Importlib's cached listing can miss a file that was added within the same clock tick.
        sys.path_importer_cache.pop(folders.workspace, None)
        host.is_structured = request.get("structured") == [b"true"]
        parts: Any = None
        error = None
        if self.contexts or not request.keys().isdisjoint(_CONTEXT_FIELDS):
            error = (yield self._enter_context, (request,))[1]
        if error is None:
            parts, error = yield self._compile, (source, path)
        value = None
        if any(code.co_flags & _CO_COROUTINE for code in parts or ()):
            value, error = yield self._await, (self._evaluate(parts),)
        else:
            for code in parts or ():
                if error is None:
                    value, error = yield eval, (code, self._namespace)
        if self._magics and (yield self._magics.finish, ())[0]:
            value = None
        if error is None and value is not None:
            error = (yield last_value.show, (value, int(request["output_bytes"][0])))[1]
        # An interrupted snippet must end quickly or be killed, so its figures wait for the next snippet.
        if "matplotlib.pyplot" in sys.modules and not isinstance(error, KeyboardInterrupt):
            yield host.show_figures, ()
        if error is not None:
            _save_source(source, path)
            yield from self._report(error)
        return error is None

    def _report(self, error: BaseException) -> "Steps[None]":
        """An interrupt may stop a hook or `__str__` that hangs, but must not lose the error."""
        self._ignores_interrupts = isinstance(error, KeyboardInterrupt)
        text, _ = yield from errors.show(error, host.is_structured)
        message = (yield str, (error,))[0]
        self._ignores_interrupts = True
        yield errors.report, (error, text, errors.NO_MESSAGE if message is None else message)
        self._ignores_interrupts = False

    def _enter_context(self, request: channel.Record) -> None:
        from .contexts import Contexts

        self.contexts = self.contexts or Contexts(self._first_names)
        try:
            self.contexts.enter(request)
        finally:
            self._namespace = vars(sys.modules["__main__"])

    def _compile(self, source: bytes, path: str) -> "list[CodeType]":
        """Code for the statements, and separately for a final expression, whose value is the result."""
        tree, ends_in_expression = self._parse(source, path)
        last = tree.body.pop().value if ends_in_expression else None
        parts = self._compiler.compile(tree.body, last, path)
        if any(type(constant) is type(code) for code in parts for constant in code.co_consts):
            _save_source(source, path)
        return parts

    def _parse(self, source: bytes, path: str) -> "tuple[Any, bool]":
        """Only what is not valid Python is searched for magics."""
        try:
            return _parse_python(self._compiler, source, path)
        except SyntaxError:
            if not any(sign in source for sign in (b"!", b"%", b"pip")):
                raise
            from .notebook import magics, syntax

            python, rewritten = syntax.translate(source.decode("utf-8-sig", "surrogateescape"))
            if not rewritten:
                raise
        self._magics, vars(builtins)[syntax.FUNCTION] = magics, magics.run
        tree, ends_in_expression = _parse_python(
            self._compiler, python.encode("utf-8", "surrogateescape"), path
        )
        syntax.forget_columns(tree, rewritten)
        _save_source(source, path)
        return tree, ends_in_expression

    async def _evaluate(self, parts: "list[CodeType]") -> object:
        """Run every part in the event loop, since the first may create a task that the last awaits."""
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
            while entry and not entry.tb_frame.f_code.co_filename.startswith(_sources()):
                entry = entry.tb_next
            error.__traceback__ = entry
            raise


def _parse_python(compiler: snippet_source.Compiler, source: bytes, path: str) -> "tuple[Any, bool]":
    """The tree, and whether it ends in an expression to show."""
    tree = compiler.parse(source, path)
    return tree, bool(tree.body) and _is_shown(tree.body[-1], source)


def _is_shown(statement: "Any", source: bytes) -> bool:
    """As in a notebook, a semicolon after the last expression hides it."""
    if not isinstance(statement, _ast.Expr):
        return False
    if b";" not in source:
        return True
    lines = source.removeprefix(b"\xef\xbb\xbf").splitlines()
    return not lines[(statement.end_lineno or 1) - 1][statement.end_col_offset :].lstrip().startswith(b";")


def _save_source(source: bytes, path: str) -> None:
    """Save the snippet for tracebacks and `inspect`. To save time, call this only if they may need it."""
    try:
        os.makedirs(_sources(), exist_ok=True)
        with open(path, "wb") as file:
            file.write(source)
    except OSError:
        pass  # the disk is full, so the traceback has no source lines


def _sources() -> str:
    return f"{folders.temporary}/snippets"
