"""Turn a guest's objects into MIME bundles, as Jupyter does.

This runs inside the sandbox, and is loaded only when a guest first displays something. It imports no
plotting or data library: an object can only be a Figure if the guest has imported matplotlib itself.
"""

import binascii
import io
import sys
from collections.abc import Callable
from typing import Any

from . import host

Bundle = dict[str, object]

_REPR_METHODS = {
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "image/svg+xml": "_repr_svg_",
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "application/pdf": "_repr_pdf_",
    "application/json": "_repr_json_",
    "application/javascript": "_repr_javascript_",
}
_PNG_MODES = {"1", "L", "LA", "I;16", "P", "RGB", "RGBA"}

# Set on a figure: a hash of the picture it last gave, so that `display(fig)` does not show it twice.
_SHOWN = "_hutch_shown"


def bundle(obj: object) -> Bundle:
    """Map MIME types to JSON data for `obj`. Binary data is base64 text; text/plain is always there."""
    if _is_a(obj, "matplotlib.figure", "Figure"):
        data = _attempt(obj, "savefig", lambda: _figure(obj)) or {}
    elif _is_a(obj, "PIL.Image", "Image"):
        data = _attempt(obj, "save", lambda: _image(obj)) or {}
    elif _is_a(obj, "plotly.basedatatypes", "BaseFigure"):
        data = _attempt(obj, "to_json", lambda: _plotly(obj)) or {}
    elif _is_a(obj, "altair", "TopLevelMixin"):
        data = _attempt(obj, "to_dict", lambda: _altair(obj)) or {}
    else:
        data = _declared(obj)
    if not isinstance(data.get("text/plain"), str):
        text = _attempt(obj, "__repr__", lambda: _plain(obj))
        data["text/plain"] = object.__repr__(obj) if text is None else text
    return {**data, **_checked(_data_behind(obj))} if host.is_structured else data


def _data_behind(obj: object) -> Bundle:
    is_table = _is_a(obj, "pandas", "DataFrame")
    if not is_table and not _is_a(obj, "matplotlib.figure", "Figure"):
        return {}
    from .structured import chart, table

    read = table if is_table else chart
    return {f"application/vnd.hutch.{read.__name__}+json": _attempt(obj, read.__name__, lambda: read(obj))}


def raw_bundle(raw: dict[Any, object]) -> Bundle:
    """A bundle from data that is keyed by MIME type already."""
    return {"text/plain": "", **_checked(raw)}


def figures() -> list[Bundle]:
    """Close pyplot's open figures, and give a bundle for each that shows something new."""
    pyplot = sys.modules["matplotlib.pyplot"]
    bundles = []
    for number in pyplot.get_fignums():
        figure = pyplot.figure(number)
        try:
            # A bare figure has one child: its background.
            if len(figure.get_children()) > 1:
                shown = getattr(figure, _SHOWN, None)
                data = bundle(figure)
                if "image/png" in data and hash(data["image/png"]) != shown:
                    bundles.append(data)
        finally:
            pyplot.close(figure)
    return bundles


def _is_a(obj: object, module: str, name: str) -> bool:
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and issubclass(type(obj), kind)


def _attempt(obj: object, method: str, render: Callable[[], Any]) -> Any:
    """If `render` fails, report it on stderr and return None, so that the other formats still work."""
    try:
        return render()
    except NotImplementedError:
        return None
    except Exception as error:
        where = f"{type(obj).__name__}.{method}"
        print(f"display: {where} failed: {type(error).__name__}: {error}", file=sys.stderr)
        return None


def _base64(data: bytes | bytearray | memoryview) -> str:
    return binascii.b2a_base64(data, newline=False).decode("ascii")


def _figure(figure: Any) -> Bundle:
    png = io.BytesIO()
    figure.savefig(png, format="png", bbox_inches="tight")
    text = _base64(png.getvalue())
    setattr(figure, _SHOWN, hash(text))
    return {"image/png": text}


def _image(image: Any) -> Bundle:
    """Pillow offers both PNG and JPEG; one copy is enough, and both would count against `output`."""
    png = io.BytesIO()
    (image if image.mode in _PNG_MODES else image.convert("RGB")).save(png, format="PNG")
    label = f"<PIL image mode={image.mode} size={image.width}x{image.height}>"
    return {"image/png": _base64(png.getvalue()), "text/plain": label}


def _plotly(figure: Any) -> Bundle:
    """The HTML links to plotly.js, which alone would take over half of the default `output`."""
    import json

    kinds = ", ".join(dict.fromkeys(trace.type for trace in figure.data))
    return {
        "application/vnd.plotly.v1+json": json.loads(figure.to_json()),
        "text/html": figure.to_html(include_plotlyjs="cdn", full_html=False),
        "text/plain": _chart_label("Plotly figure", figure.layout.title.text, kinds),
    }


def _altair(chart: Any) -> Bundle:
    """Altair's active renderer adds its own format: HTML, unless the guest has chosen another."""
    altair = sys.modules["altair"]
    is_compiled = altair.data_transformers.active == "vegafusion"  # which refuses to give Vega-Lite
    spec = {} if is_compiled else chart.to_dict()
    mime = f"application/vnd.vegalite.{altair.SCHEMA_VERSION.partition('.')[0]}+json"
    title, mark = spec.get("title"), spec.get("mark")
    label = _chart_label(
        "Altair chart",
        title.get("text") if isinstance(title, dict) else title,
        mark.get("type") if isinstance(mark, dict) else mark,
    )
    return {**_checked({mime: spec or None}), **_declared(chart), "text/plain": label}


def _chart_label(what: str, title: object, kinds: object) -> str:
    return f"<{what}{f' {title!r}' if title else ''}{f': {kinds}' if kinds else ''}>"


def _plain(obj: object) -> str:
    if _is_a(obj, "pandas", "DataFrame"):
        pandas = sys.modules["pandas"]
        # By default pandas drops the columns that do not fit a terminal, and there is none here.
        if pandas.get_option("display.max_columns") == 0:
            with pandas.option_context("display.max_columns", 20, "display.width", 160):
                return repr(obj)
    return repr(obj)


def _declared(obj: object) -> Bundle:
    """The formats from the object's `_repr_*_` methods. `_repr_mimebundle_` wins over the single methods."""
    # Skip a class, whose methods are unbound, and a mock or proxy, which seems to have every method.
    if isinstance(obj, type) or _has(obj, "_repr_no_real_object_has_this_"):
        return {}
    offered = _ask(obj, "_repr_mimebundle_", include=None, exclude=None)
    raw = dict(offered) if isinstance(offered, dict) else {}
    for mime, method in _REPR_METHODS.items():
        if mime not in raw:
            raw[mime] = _ask(obj, method)
    return _checked(raw)


def _checked(raw: dict[Any, object]) -> Bundle:
    data = {mime: _as_data(mime, value) for mime, value in raw.items() if isinstance(mime, str)}
    return {mime: value for mime, value in data.items() if value is not None}


def _has(obj: object, name: str) -> bool:
    try:
        return callable(getattr(obj, name, None))
    except Exception:  # such as a KeyError from a dictionary with attribute access
        return False


def _ask(obj: object, method: str, **keywords: None) -> object:
    if not _has(obj, method):
        return None
    answer = _attempt(obj, method, lambda: getattr(obj, method)(**keywords))
    with_metadata = isinstance(answer, tuple) and len(answer) == 2
    return answer[0] if with_metadata else answer


def _as_data(mime: str, value: object) -> object:
    """The value as JSON data, or None if it does not suit its type."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bytes | bytearray | memoryview):
        is_text = mime.startswith("text/") or mime.endswith(("xml", "json", "javascript"))
        return bytes(value).decode("utf-8", "replace") if is_text else _base64(value)
    if not mime.endswith("json"):
        return None
    import json

    try:
        return json.loads(json.dumps(value), parse_constant=lambda _: None)
    except (TypeError, ValueError, RecursionError):
        return None
