"""What hutch raises. Whatever a guest does is a `Result`, never one of these."""


class HutchError(Exception):
    """The base of every error that hutch raises."""


class OptionError(HutchError, ValueError):
    """An option or an input is wrong."""


class UnavailableError(HutchError):
    """This host does not support what was asked for."""


class SandboxError(HutchError):
    """hutch itself failed, not the guest. Trying again may succeed."""


class SessionEndedError(HutchError):
    """The session is over."""


class ConflictError(HutchError):
    """A guest's changes were not applied, because the host's folder has changed too. `paths` says where."""

    def __init__(self, message: str, paths: list[str] | None = None) -> None:
        super().__init__(message)
        self.paths = paths or []


class InstallError(HutchError):
    """Packages could not be added to a session, which is as it was."""


class CheckpointError(HutchError):
    """A checkpoint could not be made or used. It names what was in the way, and the session is as it was."""
