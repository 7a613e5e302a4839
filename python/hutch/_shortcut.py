"""`hutch.run`, and the cache of Sandboxes that it reuses."""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING, Any

from . import _options
from ._platform import after_fork_in_child
from ._sandbox import Sandbox

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._options import AllOptions, Content
    from ._result import Result

_KEPT = 4


class _Cache:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._boxes: dict[bytes, Sandbox] = {}

    def get(self, options: dict[str, Any]) -> Sandbox:
        key = b""
        if options:
            # Relative paths, and the names of images, mean something else once these change.
            place = f"{os.getcwd()}\0{os.environ.get('HUTCH_HOME')}"
            key = b"".join([os.fsencode(place), *_options.settings(dict(sorted(options.items())))])
        with self.lock:
            box = self._boxes.pop(key) if key in self._boxes else Sandbox(**options)
            self._boxes[key] = box
            if len(self._boxes) > _KEPT:
                del self._boxes[next(iter(self._boxes))]  # it closes once no run is using it
            return box


_cache = _Cache()
after_fork_in_child(lambda: setattr(_cache, "lock", threading.Lock()))


def run(code: Content, **options: Unpack[AllOptions]) -> Result:
    """Run a program, with any keyword of `Sandbox` or `Sandbox.run`. Later calls start faster.

    Calls with the same Sandbox keywords share one Sandbox, so do not use this to separate tenants.
    """
    for_run: Any = {name: value for name, value in options.items() if name in _options.RUN_KEYWORDS}
    for_box = {name: value for name, value in options.items() if name not in for_run and value is not None}
    return _cache.get(for_box).run(code, **for_run)
