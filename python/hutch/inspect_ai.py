"""Run each sample of an Inspect evaluation in a session of its own: `Task(..., sandbox="hutch")`.

Inspect finds this module through an entry point, so a task need not import it.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, overload

import tomllib
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)
from pydantic import BaseModel, ConfigDict

from ._adapters import as_os_errors, exit_code, limits_met, with_limits_met
from ._async import AsyncSandbox, AsyncSession
from ._errors import HutchError, OptionError
from ._remote import connect_async
from ._text import size_text

__all__ = ["HutchConfig", "HutchSandboxEnvironment"]

# A sample installs, builds and waits for a model, so it needs more than a Sandbox's defaults.
_DEFAULTS: dict[str, Any] = {
    "memory": "2g",
    "disk": "1g",
    "processes": 512,
    "timeout": "1h",
    "idle_timeout": "24h",
}
_CANNOT_RUN = 126


class HutchConfig(BaseModel):
    """The options of a Sandbox, or the `url` of a server and the options of a session."""

    model_config = ConfigDict(extra="allow", frozen=True)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)

    def __hash__(self) -> int:
        return hash(json.dumps(self.model_dump(mode="json"), sort_keys=True))


def _read_options(config: SandboxEnvironmentConfigType | None) -> dict[str, Any]:
    if config is None or isinstance(config, HutchConfig):
        return config.model_dump() if config else {}
    if not isinstance(config, str) or not config.endswith(".toml"):
        raise OptionError(f"the hutch sandbox takes a .toml file or a HutchConfig, not {config!r:.200}")
    try:
        options = tomllib.loads(Path(config).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise OptionError(f"cannot read {config}: {error}") from None
    for name in ("mounts", "overlays"):
        if isinstance(folders := options.get(name), dict):
            options[name] = {Path(config).parent / host: guest for host, guest in folders.items()}
    return options


class _Source:
    """The Sandbox of one configuration, and the options of its sessions."""

    def __init__(self, box: AsyncSandbox, session_options: dict[str, Any], uses_inspects_limit: bool) -> None:
        self.box, self.session_options = box, session_options
        self.uses_inspects_limit = uses_inspects_limit

    @classmethod
    async def open(cls, options: dict[str, Any]) -> _Source:
        if url := options.pop("url", None):
            return cls(await connect_async(url), options, uses_inspects_limit=False)
        return cls(await AsyncSandbox(**_DEFAULTS | options), {}, "output" not in options)


_sources: dict[SandboxEnvironmentConfigType | None, _Source] = {}


@contextlib.contextmanager
def _translating_errors() -> Iterator[None]:
    """Inspect shows these kinds of error to the model. Any other would end the evaluation."""
    try:
        yield
    except HutchError as error:
        if not isinstance(error, OSError):
            raise SandboxUnavailableError(f"hutch: {error}") from error
        with as_os_errors():
            raise


@sandboxenv(name="hutch")
class HutchSandboxEnvironment(SandboxEnvironment):
    """One sample's sandbox. `sandbox().as_type(HutchSandboxEnvironment).session` is its session."""

    def __init__(self, session: AsyncSession, *, uses_inspects_limit: bool = False) -> None:
        """With `uses_inspects_limit`, Inspect's limit on a command's output replaces the session's."""
        super().__init__()
        self.session, self._uses_inspects_limit = session, uses_inspects_limit

    @classmethod
    def config_files(cls) -> list[str]:
        return ["hutch.toml"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> HutchConfig:
        return HutchConfig(**config)

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        if config not in _sources:
            source = await _Source.open(_read_options(config))
            if _sources.setdefault(config, source) is not source:  # another task opened one meanwhile
                await source.box.close()

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        await cls.task_init(task_name, config)
        source = _sources[config]
        session = await source.box.session(**{"collect": [], **source.session_options})
        return {"default": cls(session, uses_inspects_limit=source.uses_inspects_limit)}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await environment.as_type(cls).session.close()

    @classmethod
    async def task_cleanup(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool
    ) -> None:
        """A session cannot outlive its client, so there is nothing to keep even if `cleanup` is false."""
        if source := _sources.pop(config, None):
            await source.box.close()

    def default_polling_interval(self) -> float:
        return 0.2

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        _check_user(user)
        output = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE if self._uses_inspects_limit else None
        with _translating_errors():
            result = await self.session.exec(
                cmd,
                stdin=input,
                cwd=cwd or None,
                env=env,
                timeout=timeout or None,
                output=output,
                keep_running=True,
            )
        if result.session_ended:
            raise SandboxUnavailableError(limits_met(result))
        if result.status == "timeout":
            raise SandboxTimeoutError(limits_met(result), result.stdout + result.stderr, reason="command")
        if result.status == "output_limit":
            limit = size_text(len(result.stdout_bytes) + len(result.stderr_bytes))
            raise OutputLimitExceededError(limit, result.stdout + result.stderr)
        if result.exit_code == _CANNOT_RUN and result.stderr == f"{cmd[0]}: Permission denied\n":
            raise PermissionError(result.stderr.rstrip())
        return ExecResult(result.ok, exit_code(result), result.stdout, with_limits_met(result.stderr, result))

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        _check_user(user)
        with _translating_errors():
            await self.session.write_file(file, contents)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...
    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...
    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        _check_user(user)
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        with _translating_errors():
            is_too_large = (await self.session.stat(file)).size > limit
            data = b"" if is_too_large else await self.session.read_file(file)
        if is_too_large or len(data) > limit:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return data.decode() if text else data


def _check_user(user: str | None) -> None:
    if user not in (None, "guest"):
        raise SandboxUserUnsupportedError(f"a hutch sandbox has only the user 'guest', and not {user!r}")
