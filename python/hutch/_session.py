"""`Session`: one cell kept alive for a series of snippets."""

from __future__ import annotations

import contextlib
import threading
from typing import TYPE_CHECKING

from . import _options, _wire
from ._errors import OptionError, SandboxError, SessionEndedError

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._answer import Answer
    from ._options import Content, OutputHandler, SnippetOptions, StrPath, Tools
    from ._provider import Conversation, Provider
    from ._result import Result

ENDED = "the session has ended"


def file_request(path: StrPath, data: Content) -> _wire.Parts:
    return [_options.path_bytes(path), b"\0", _options.content("data", data)]


class Session:
    """Variables and files last from one snippet to the next. Requests from several threads take turns."""

    def __init__(self, supervisor: Provider, channel: Conversation, tools: Tools | None) -> None:
        self._supervisor = supervisor  # so that the Sandbox lives as long as its session
        self._info = supervisor.info
        self._channel = channel
        self._tools = tools
        self._turn = threading.RLock()
        self._asking = False
        self._ended = False
        try:
            channel.await_answer()
        except BaseException:
            self.close()
            raise

    def run(self, code: Content, **options: Unpack[SnippetOptions]) -> Result:
        """Run a snippet. The result's `value` is its last expression."""
        answer = self._ask(_wire.SNIPPET, _options.snippet_request(code, options), options.get("on_output"))
        result = answer.result(self._info)
        if result.session_ended:
            self.close()
        return result

    def write_file(self, path: StrPath, data: Content) -> None:
        self._ask(_wire.WRITE_FILE, file_request(path, data))

    def read_file(self, path: StrPath) -> bytes:
        """Raises an OptionError that is also a FileNotFoundError if there is none."""
        return self._ask(_wire.READ_FILE, [_options.path_bytes(path)]).files.popitem()[1]

    def list_files(self) -> list[str]:
        """The paths of the workspace's regular files, sorted."""
        return sorted(self._ask(_wire.LIST_FILES, []).files)

    def interrupt(self) -> None:
        """Raise KeyboardInterrupt in the running snippet, if there is one. Call it from another thread."""
        with contextlib.suppress(SandboxError):
            self._channel.send(_wire.INTERRUPT, [])

    def close(self) -> None:
        self._ended = True
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _ask(self, kind: int, request: _wire.Parts, on_output: OutputHandler | None = None) -> Answer:
        with self._turn:
            if self._asking:
                raise OptionError("a tool or output handler cannot use the session that called it")
            self._asking = True
            try:
                return self._exchange(kind, request, on_output)
            finally:
                self._asking = False

    def _exchange(self, kind: int, request: _wire.Parts, on_output: OutputHandler | None) -> Answer:
        try:
            self._channel.send(kind, request)
            return self._channel.await_answer(on_output, self._tools)
        except OptionError:
            raise
        except BaseException as error:
            was_closed = (self._ended or self._supervisor.is_closed) and isinstance(error, SandboxError)
            self.close()
            if was_closed:
                raise SessionEndedError(ENDED) from None
            raise
