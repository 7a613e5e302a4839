"""What hutch raises. Whatever a guest does is a `Result`, never one of these."""


class HutchError(Exception):
    """The base of every error that hutch raises."""


class OptionError(HutchError, ValueError):
    """An option or an input is wrong."""


class UnavailableError(HutchError):
    """This host cannot give what was asked for."""


class SandboxError(HutchError):
    """A fault in the infrastructure; worth a retry."""


class SessionEndedError(HutchError):
    """The session is over."""
