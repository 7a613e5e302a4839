"""The error of a build that is neither the caller's mistake nor a policy's refusal."""

from hutch._errors import HutchError


class BuildError(HutchError):
    """An image's base or packages could not be resolved, fetched, installed or imported."""
