"""Run a smolagents `CodeAgent`'s code in a hutch session: `CodeAgent(..., executor=HutchExecutor(box))`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from smolagents.local_python_executor import (  # type: ignore[import-untyped]
    CodeOutput,
    InterpreterError,
    PythonExecutor,
)

from . import _values
from ._errors import OptionError, SessionEndedError
from ._result import Result
from ._sandbox import Sandbox
from ._session import Session
from ._text import output_text

__all__ = ["HutchExecutor"]

_MAX_ERROR_CHARS = 8000

# An agent's tools may change while the session lives, so they all go through one host tool.
_INSTALL = """
def _hutch_install():
    def stub(name):
        return lambda *args, **kwargs: _hutch_tool(name, args, kwargs)

    def final_answer(*args, **kwargs):
        try:
            _hutch_tool("final_answer", args, kwargs)
        except ToolError:
            raise
        except TypeError:  # not JSON data
            display(*args, *kwargs.values())
            _hutch_tool("final_answer", list(map(str, args)), {k: str(v) for k, v in kwargs.items()})
        raise SystemExit

    names, variables = _hutch_setting()
    globals().update(variables)
    globals().update({name: final_answer if name == "final_answer" else stub(name) for name in names})

_hutch_install()
"""


class HutchExecutor(PythonExecutor):  # type: ignore[misc]
    """The code runs in the sandbox; the tools stay on the host, with their keys. Only JSON data crosses.

    `last_result` is the latest step's whole result, with its plots and files.
    """

    def __init__(self, sandbox: Sandbox) -> None:
        self.last_result: Result | None = None
        self._sandbox = sandbox
        self._session: Session | None = None
        self._tools: dict[str, Callable[..., Any]] = {}
        self._variables: dict[str, Any] = {}
        self._installed = False
        self._final_answers: list[Any] = []

    @property
    def session(self) -> Session:
        """The session that the next step will run in: use it to put and get files."""
        if self._session is None:
            setting = {"_hutch_setting": lambda: [list(self._tools), self._variables]}
            self._session = self._sandbox.session(tools={"_hutch_tool": self._use_tool, **setting})
            self._installed = False
        return self._session

    def send_tools(self, tools: Mapping[str, Callable[..., Any]]) -> None:
        self._tools = dict(tools)
        self._installed = False

    def send_variables(self, variables: Mapping[str, Any]) -> None:
        for name, value in variables.items():
            try:
                _values.encode(value)
            except (TypeError, ValueError) as error:
                raise OptionError(f"the variable {name}: {error}; put it in a file instead") from None
        self._variables.update(variables)
        self._installed = False

    def __call__(self, code_action: str) -> CodeOutput:
        self._final_answers.clear()
        try:
            result = self.last_result = self._run(code_action)
        except SessionEndedError as error:
            self.cleanup()
            raise InterpreterError(f"{error}. Its variables and files are lost") from None
        if result.session_ended:
            self.cleanup()
        logs = result.stdout + result.stderr
        if self._final_answers:
            return CodeOutput(output=self._final_answers[0], logs=logs, is_final_answer=True)
        if not result.ok:
            raise InterpreterError(result.to_text(_MAX_ERROR_CHARS))
        shown = "\n".join(map(output_text, result.outputs)) or None
        return CodeOutput(shown if result.value is None else result.value, logs, is_final_answer=False)

    def cleanup(self) -> None:
        """End the session. The Sandbox stays open, and another step would start a new session."""
        session, self._session = self._session, None
        if session:
            session.close()

    def _run(self, code: str) -> Result:
        session = self.session
        if not self._installed:
            installing = session.run(_INSTALL)
            if not installing.ok:
                return installing
            self._installed = True
        return session.run(code)

    def _use_tool(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        value = self._tools[name](*args, **kwargs)
        if name != "final_answer":
            return value
        self._final_answers.append(value)
        return None
