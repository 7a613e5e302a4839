"""The tools that run code and commands. Each public method is a tool, and the model reads its docstring."""

import contextlib
import math

from mcp import types

from .._async import AsyncSession
from .._process import AsyncProcess
from .._result import Result
from .._text import clean, shorten, to_text
from .content import advise_operator, tool_result
from .keeper import Keeper
from .sdk import ToolError

_MAX_WAIT_S = 60
_FIRST_WAIT_S = 0.5  # long enough to see a command that cannot start
_REMEMBERED_PROCESSES = 256


class RunningTools:
    def __init__(self, keeper: Keeper, max_chars: int, timeout_s: float) -> None:
        self._keeper, self._max_chars, self._timeout_s = keeper, max_chars, timeout_s

    async def run_python(self, code: str) -> types.CallToolResult:
        async with self._keeper.using() as session:
            # Cancelling the snippet's own task would end the session; an interrupt keeps its state.
            result = await self._keeper.wait_for(session.run(code, recover=True), session.interrupt)
            return await self._answer(session, result)

    async def run_command(
        self, command: str, cwd: str | None = None, timeout: float | None = None
    ) -> types.CallToolResult:
        """Run a command with `sh`, in the same sandbox as run_python, and wait for it.

        You get back its exit code, its output and the names of new files. `cwd` is the working folder by
        default, and `cd` does not last from one command to the next. `timeout` is in seconds, and can only
        be shorter than the usual limit. For a server or a longer job, use start_process.
        """
        if timeout is not None and not (math.isfinite(timeout) and timeout >= 0.001):
            raise ToolError("timeout must be a positive number of seconds")
        shorter = timeout if timeout is not None and timeout < self._timeout_s else None
        async with self._keeper.using() as session:
            result = await self._keeper.wait_for(session.exec(command, cwd=cwd, timeout=shorter))
            return await self._answer(session, result, is_timeout_own=shorter is not None)

    async def start_process(self, command: str, cwd: str | None = None) -> str:
        """Start a command with `sh` in the background, such as a server. It goes on between calls."""
        async with self._keeper.using() as session:
            process = await self._keeper.wait_for(session.start(command, cwd=cwd))
            processes = self._keeper.processes
            processes[process.pid] = process
            ended = [pid for pid, each in processes.items() if each.returncode is not None]
            for pid in ended[:-_REMEMBERED_PROCESSES]:
                del processes[pid]
            return await self._report(process, _FIRST_WAIT_S)

    async def read_process(self, pid: int, wait: float = 0, input: str | None = None) -> str:
        """Get a background process's new output, and whether it has ended.

        `input` is first sent to its stdin. `wait` is how many seconds, up to 60, to wait for its end.
        """
        if not 0 <= wait <= _MAX_WAIT_S:
            raise ToolError(f"wait must be from 0 to {_MAX_WAIT_S} seconds")
        async with self._keeper.using():
            process = self._process(pid)
            if input:
                await self._keeper.wait_for(process.write(input.encode(errors="replace")))
            return await self._report(process, wait)

    async def stop_process(self, pid: int) -> str:
        """Kill a background process and all that it started, and get its last output."""
        async with self._keeper.using():
            process = self._process(pid)
            await process.kill()
            return await self._report(process, _MAX_WAIT_S)

    async def reset(self) -> str:
        """End the session and start an empty one. All variables, files and processes are lost."""
        await self._keeper.reset()
        return "a new session has started"

    def _process(self, pid: int) -> AsyncProcess:
        if pid not in self._keeper.processes:
            running = [str(each.pid) for each in self._keeper.processes.values() if each.returncode is None]
            raise ToolError(f"this session started no process {pid}; it has: {', '.join(running) or 'none'}")
        return self._keeper.processes[pid]

    async def _report(self, process: AsyncProcess, wait: float) -> str:
        with contextlib.suppress(TimeoutError):
            await self._keeper.wait_for(process.wait(wait))
        output, code = clean(await process.read()), process.returncode
        state = (
            "is running"
            if code is None
            else f"exited with code {code}"
            if code >= 0
            else f"was killed by signal {-code}"
        )
        head = f"process {process.pid} {state}" + "; some earlier output was dropped" * process.truncated
        return (
            shorten(f"{head}\n[output]\n{output}", self._max_chars) if output else f"{head} (no new output)"
        )

    async def _answer(
        self, session: AsyncSession, result: Result, is_timeout_own: bool = False
    ) -> types.CallToolResult:
        def advise(options: list[str]) -> str:
            others = [name for name in options if name != "timeout" or not is_timeout_own]
            return advise_operator(others) if others else "raise it with the argument timeout"

        note = await self._keeper.replace(session) if result.session_ended else ""
        if result.rolled_back and any(each.returncode is None for each in self._keeper.processes.values()):
            note = "Background processes were killed. Start them again if you need them."
            self._keeper.processes = {}
        return tool_result(result, to_text(result, self._max_chars, advise, note))
