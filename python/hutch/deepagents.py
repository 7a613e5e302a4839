"""Give a deep agent a shell and files in a session: `create_deep_agent(backend=HutchBackend(box))`."""

from __future__ import annotations

import uuid
from typing import TYPE_CHECKING

from deepagents.backends import CompositeBackend
from deepagents.backends.protocol import (
    FILE_NOT_FOUND,
    INVALID_PATH,
    IS_DIRECTORY,
    PERMISSION_DENIED,
    ExecuteResponse,
    FileDownloadResponse,
    FileUploadResponse,
    SandboxBackendProtocol,
)
from deepagents.backends.sandbox import BaseSandbox

from ._adapters import exit_code, with_limits_met
from ._errors import OptionError
from ._sandbox import Sandbox

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._options import SessionOptions
    from ._session import Session

__all__ = ["HutchBackend"]

# Models write bash, which a small image may lack. deepagents wants both streams as one.
_SHELL = ["/bin/sh", "-c", 'exec "$(command -v bash || echo /bin/sh)" -c "$0" 2>&1']
_CANNOT_RUN = 126
_FILE_ERRORS = {
    FileNotFoundError: FILE_NOT_FOUND,
    IsADirectoryError: IS_DIRECTORY,
    NotADirectoryError: INVALID_PATH,
    PermissionError: PERMISSION_DENIED,
}


class HutchBackend(CompositeBackend, SandboxBackendProtocol):
    """A deepagents backend that has a session of its own. The keywords are those of `box.session`.

    It is a `CompositeBackend` with no routes, because only that class can tell deepagents where to keep long
    tool results and old messages. The usual place is the root folder, which a guest cannot write to.
    """

    def __init__(self, box: Sandbox, **options: Unpack[SessionOptions]) -> None:
        if not isinstance(box, Sandbox):
            raise OptionError("HutchBackend needs a hutch.Sandbox, or a client from hutch.connect")
        options.setdefault("collect", [])
        self.session = box.session(**options)
        self._shell = _SessionSandbox(self.session)
        try:
            super().__init__(self._shell, routes={}, artifacts_root=self.session.real_path("/tmp"))
        except BaseException:
            self.close()
            raise

    @property
    def id(self) -> str:
        return self._shell.id

    def close(self) -> None:
        """End the session. The Sandbox stays open."""
        self.session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _SessionSandbox(BaseSandbox):
    """`BaseSandbox` builds its other methods on these."""

    def __init__(self, session: Session) -> None:
        self._session, self._id = session, f"hutch-{uuid.uuid4().hex}"

    @property
    def id(self) -> str:
        return self._id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        try:
            result = self._session.exec([*_SHELL, command], timeout=timeout or None, keep_running=True)
        except OptionError as error:  # the model chose the command and the timeout, and can try again
            return ExecuteResponse(f"hutch: {error}", _CANNOT_RUN)
        output = with_limits_met(result.stdout + result.stderr, result)
        return ExecuteResponse(output, exit_code(result), result.truncated)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        if not path.startswith("/"):
            return FileUploadResponse(path, INVALID_PATH)
        try:
            self._session.write_file(path, content)
        except OptionError as error:
            return FileUploadResponse(path, _error_code(error))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        if not path.startswith("/"):
            return FileDownloadResponse(path, error=INVALID_PATH)
        try:
            return FileDownloadResponse(path, self._session.read_file(path))
        except OptionError as error:
            return FileDownloadResponse(path, error=_error_code(error))


def _error_code(error: OptionError) -> str:
    return next((code for kind, code in _FILE_ERRORS.items() if isinstance(error, kind)), str(error))
