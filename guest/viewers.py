"""Makes `plt.show()` and Pillow's `Image.show()` add to a result's `outputs`: a guest has no screen.

Nothing is imported for this. Each library is adjusted if and when the guest imports it.
"""

import sys
from _frozen_importlib_external import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from typing import Any


def _show(thing: object) -> None:
    from . import host

    if host.is_reachable():
        host.display(thing)


def _adjust_pyplot(pyplot: "Any") -> None:
    from functools import wraps

    save = pyplot.savefig
    shown: list[Any] = []

    @wraps(pyplot.show)
    def show(*_: object, block: "bool | None" = None) -> None:
        from . import host

        # Without blocking, as in plt.pause(), the program means to go on drawing.
        if block is not False and pyplot.get_fignums() and host.is_reachable():
            shown[:] = [pyplot.gcf()]
            host.show_figures()

    @wraps(save)
    def savefig(*args: object, **kwargs: object) -> "Any":
        # Showing closes the figure, and pyplot would then quietly save a new, blank one.
        return (shown[0].savefig if shown and not pyplot.get_fignums() else save)(*args, **kwargs)

    pyplot.show, pyplot.savefig = show, savefig
    pyplot.Figure.show = wraps(pyplot.Figure.show)(lambda figure, warn=True: _show(figure))


def _adjust_pillow(image_show: "Any") -> None:
    def show(viewer: object, image: object, **options: object) -> int:
        _show(image)
        return 1

    image_show.register(type("HutchViewer", (image_show.Viewer,), {"show": show}), 0)


_ADJUSTERS = {"matplotlib.pyplot": _adjust_pyplot, "PIL.ImageShow": _adjust_pillow}


class _Finder:
    @staticmethod
    def find_spec(name: str, path: "Sequence[str] | None", target: "Any" = None) -> "ModuleSpec | None":
        if name not in _ADJUSTERS or not (spec := PathFinder.find_spec(name, path, target)):
            return None
        loader: Any = spec.loader

        def exec_module(module: "Any") -> None:
            del loader.exec_module
            loader.exec_module(module)
            try:  # noqa: SIM105 - contextlib is not loaded
                _ADJUSTERS[name](module)
            except AttributeError:
                pass  # the guest's own module of that name

        loader.exec_module = exec_module
        return spec


def install() -> None:
    sys.meta_path.insert(0, _Finder)
