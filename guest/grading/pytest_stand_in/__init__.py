"""The common part of pytest, for sandboxes that do not have it. Where pytest is installed, that is used.

helpers.py     `raises`, `approx`, and the ways to end a test early
fixtures.py    `fixture`, and the built-in fixtures
runner.py      marks, collection, and running
"""

from .fixtures import MonkeyPatch as MonkeyPatch
from .fixtures import fixture as fixture
from .helpers import approx as approx
from .helpers import fail as fail
from .helpers import importorskip as importorskip
from .helpers import raises as raises
from .helpers import skip as skip
from .helpers import xfail as xfail
from .runner import collect_and_run as collect_and_run
from .runner import mark as mark
from .runner import param as param


def main(*args: object, **kwargs: object) -> int:
    """The tests run once the whole script has."""
    return 0


def __getattr__(name: str) -> object:
    raise AttributeError(f"pytest.{name} needs the real pytest: add it to the image")
