"""Makes `plt.show()` and Pillow's `Image.show()` add to a result's `outputs`: a guest has no screen.

Nothing is imported for this. Each library is adjusted if and when the guest imports it.
"""

from . import imports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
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


def _unless_foreign(adjust: "Callable[[Any], None]") -> "Callable[[Any], None]":
    def adjust_if_possible(module: "Any") -> None:
        try:  # noqa: SIM105 - contextlib is not loaded
            adjust(module)
        except AttributeError:
            pass  # the guest's own module of that name

    return adjust_if_possible


def install() -> None:
    imports.adjusters["matplotlib.pyplot"] = _unless_foreign(_adjust_pyplot)
    imports.adjusters["PIL.ImageShow"] = _unless_foreign(_adjust_pillow)
