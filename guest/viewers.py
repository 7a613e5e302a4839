"""Makes `show()` in matplotlib, Pillow, Plotly and Altair add to a result's `outputs`: a guest has no screen.

Nothing is imported for this. Each library is adjusted if and when the guest imports it.
"""

from . import imports, rlimits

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


def _adjust_plot_text(module: "Any") -> None:
    from functools import wraps

    set_plain_text = module.Text.set_text

    @wraps(set_plain_text)
    def set_text(self: object, s: object) -> None:
        # Ticks have a minus sign that is not ASCII, and must not cause the import.
        if isinstance(s, str) and not s.isascii() and max(s.replace("\u2212", "-")) >= "\u1100":
            from . import fonts

            try:  # noqa: SIM105 - contextlib is not loaded
                fonts.cover(s)
            except (AttributeError, KeyError):
                pass  # this matplotlib has other internals; it warns of the missing glyphs by itself
        set_plain_text(self, s)

    module.Text.set_text = set_text


def _adjust_pillow(image_show: "Any") -> None:
    def show(viewer: object, image: object, **options: object) -> int:
        _show(image)
        return 1

    image_show.register(type("HutchViewer", (image_show.Viewer,), {"show": show}), 0)


def _adjust_plotly(renderers: "Any") -> None:
    from functools import wraps

    @wraps(renderers.show)
    def show(fig: object, *_: object, **__: object) -> None:
        _show(__import__("plotly.graph_objects").graph_objects.Figure(fig) if isinstance(fig, dict) else fig)

    renderers.show = show


def _adjust_altair(altair: "Any") -> None:
    altair.TopLevelMixin.show = lambda chart, *_, **__: _show(chart)


def _if_real_library(adjust: "Callable[[Any], None]") -> "Callable[[Any], None]":
    def adjust_if_possible(module: "Any") -> None:
        try:  # noqa: SIM105 - contextlib is not loaded
            adjust(module)
        except AttributeError:
            pass  # it is not the library, but the guest's own module of the same name

    return adjust_if_possible


def install() -> None:
    imports.adjusters["matplotlib.pyplot"] = _if_real_library(_adjust_pyplot)
    imports.adjusters["matplotlib.text"] = _if_real_library(_adjust_plot_text)
    imports.adjusters["resource"] = _if_real_library(rlimits.adjust)
    imports.adjusters["PIL.ImageShow"] = _if_real_library(_adjust_pillow)
    imports.adjusters["plotly.io._renderers"] = _if_real_library(_adjust_plotly)
    imports.adjusters["altair"] = _if_real_library(_adjust_altair)
