"""Tells the host how each test went, as it happens, so that what was reported survives a time-out.

Each report is a `display` whose one key is `_KEY`. python/hutch/_batch/suite.py reads them.
"""

from .. import channel, host, values
from .link import text_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .tests import TestsLink

_KEY = "application/vnd.hutch.test"
_MESSAGE_MAX_CHARS = 2000
_SHOWN_MAX_CHARS = 200


def _send(*parts: object) -> None:
    host.control.send(channel.DISPLAY, values.encode({_KEY: parts}))


class Report:
    def __init__(self, link: "TestsLink", path: str, lines: "list[bytes]") -> None:
        self.link, self._path, self._lines = link, path, lines

    def expect(self, names: "list[str]") -> None:
        """Any of these that is never reported has failed."""
        if names:
            _send("expect", names)

    def add(self, name: str, problem: "str | None") -> None:
        """A test may have caught the exception that said that the solution had ended."""
        problem, self.link.last_returned = self.link.failure or problem, None
        _send("test", name, problem is None, (problem or "")[:_MESSAGE_MAX_CHARS])

    def skip(self, name: str) -> None:
        if self.link.failure:
            self.add(name, None)
        else:
            _send("skip", name)

    def finish(self) -> None:
        _send("finish", self.link.failure)

    def describe(self, error: BaseException) -> str:
        text, place = text_of(error), self.link.places.get(id(error))
        return f"{type(error).__name__}{': ' * bool(text)}{text}{f' ({place})' if place else ''}"

    def explain(self, error: BaseException) -> str:
        """The error, the tests' line that met it, and for a bare `assert` the solution's last answer."""
        text, entry, line = self.describe(error)[: _MESSAGE_MAX_CHARS // 2], error.__traceback__, 0
        while entry:
            line = entry.tb_lineno if entry.tb_frame.f_code.co_filename == self._path else line
            entry = entry.tb_next
        if line:
            text += (
                f"\nline {line}: {self._lines[line - 1].decode(errors='replace').strip()[:_SHOWN_MAX_CHARS]}"
            )
        if type(error) is AssertionError and not error.args and self.link.last_returned:
            try:  # noqa: SIM105 - contextlib is not loaded
                text += f"\nthe last call returned {repr(self.link.last_returned[0])[:_SHOWN_MAX_CHARS]}"
            except BaseException:
                pass
        return text
