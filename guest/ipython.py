"""`IPython.display` in a session.

Where IPython is installed, its functions that show things are replaced by the ones here. Where it is not,
this module stands in for `IPython.display`. Their arguments have IPython's names.
"""

import binascii
import os
import sys
from typing import Any

from . import host
from .display import bundle, raw_bundle

__all__ = [
    "HTML", "JSON", "SVG", "Audio", "Code", "DisplayHandle", "DisplayObject", "FileLink", "IFrame", "Image",
    "Javascript", "Latex", "Markdown", "Math", "Pretty", "Video", "clear_output", "display", "display_html",
    "display_javascript", "display_jpeg", "display_json", "display_latex", "display_markdown", "display_png",
    "display_pretty", "display_svg", "publish_display_data", "update_display",
]  # fmt: skip
_IMAGE_SIGNATURES = {b"\x89PNG": "png", b"\xff\xd8": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}


def display(
    *objs: Any, include: Any = None, exclude: Any = None, raw: bool = False, display_id: Any = None, **_: Any
) -> "DisplayHandle | None":
    for obj in objs:
        if not host.is_reachable():
            print(obj)
            continue
        data = raw_bundle(obj) if raw else bundle(obj)
        kept = [mime for mime in data if mime in (include or data) and mime not in (exclude or ())]
        host._show({mime: data[mime] for mime in (*kept, "text/plain")})
    return DisplayHandle(display_id) if display_id else None


def update_display(obj: Any, *, display_id: Any, **options: Any) -> None:
    """An output cannot be changed once it is sent, so this adds another."""
    display(obj, **options)


def publish_display_data(data: dict[str, Any], *_: Any, **__: Any) -> None:
    display(data, raw=True)


def clear_output(wait: bool = False) -> None:
    """An output cannot be taken back once it is sent, so this does nothing."""


class DisplayHandle:
    def __init__(self, display_id: Any = None) -> None:
        self.display_id = os.urandom(16).hex() if display_id in (None, True) else display_id

    def display(self, obj: Any, **options: Any) -> None:
        display(obj, **options)

    update = display


def _displays_only(mime: str) -> Any:
    def display_one(*objs: Any, raw: bool = False, **_: Any) -> None:
        display(*({mime: obj} if raw else obj for obj in objs), raw=raw, include=[mime])

    return display_one


display_pretty = _displays_only("text/plain")
display_html = _displays_only("text/html")
display_markdown = _displays_only("text/markdown")
display_latex = _displays_only("text/latex")
display_svg = _displays_only("image/svg+xml")
display_png = _displays_only("image/png")
display_jpeg = _displays_only("image/jpeg")
display_json = _displays_only("application/json")
display_javascript = _displays_only("application/javascript")


def _tag(name: str, **attributes: object) -> str:
    from html import escape

    given = "".join(f' {key}="{escape(str(value))}"' for key, value in attributes.items() if value)
    return f"<{name}{given}>"


class DisplayObject:
    """`data` may also be a URL or a file's name. Nothing is downloaded."""

    _mime = "text/plain"
    _is_binary = False

    def __init__(
        self, data: Any = None, url: Any = None, filename: Any = None, *_: Any, **options: Any
    ) -> None:
        if isinstance(data, str) and data.startswith(("http://", "https://")) and self._is_binary:
            data, url = None, data
        elif isinstance(data, os.PathLike) or (isinstance(data, str) and os.path.isfile(data)):
            data, filename = None, data
        if filename is not None:
            with open(filename, "rb") as file:
                data = file.read()
        self.data: Any = data.decode() if isinstance(data, bytes) and not self._is_binary else data
        self.url, self.filename, self._options = url, filename, options

    def _content(self) -> Any:
        return self.data

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        if self.data is None and self.url:
            return {"text/html": f"{_tag('a', href=self.url)}link</a>"}
        return {self._mime: self._content()}

    def __repr__(self) -> str:
        return f"<IPython.core.display.{type(self).__name__} object>"


class Pretty(DisplayObject):
    pass


class Code(DisplayObject):
    pass


class HTML(DisplayObject):
    _mime = "text/html"


class Markdown(DisplayObject):
    _mime = "text/markdown"


class Latex(DisplayObject):
    _mime = "text/latex"


class Math(Latex):
    def _content(self) -> str:
        return f"$\\displaystyle {self.data.strip('$')}$"


class SVG(DisplayObject):
    _mime = "image/svg+xml"


class Javascript(DisplayObject):
    _mime = "application/javascript"


class JSON(DisplayObject):
    _mime = "application/json"

    def _content(self) -> Any:
        import json

        return json.loads(self.data) if isinstance(self.data, str) else self.data


class Image(DisplayObject):
    _is_binary = True

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if isinstance(self.data, str):
            self.data = _from_base64(self.data)
        if self.data is None and not self.url:
            raise ValueError("No image data found. Expecting filename, url, or data.")

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        if self.data is None:
            size = {key: self._options.get(key) for key in ("width", "height")}
            return {"text/html": _tag("img", src=self.url, **size)}
        kinds = (kind for start, kind in _IMAGE_SIGNATURES.items() if bytes(self.data[:4]).startswith(start))
        return {f"image/{next(kinds, self._options.get('format') or 'png')}": self.data}


def _from_base64(text: str) -> bytes:
    """A file's name has a dot, and base64 has none."""
    if "." in text:
        raise FileNotFoundError(f"No such file or directory: {text!r}")
    return binascii.a2b_base64(text)


class Video(DisplayObject):
    _is_binary = True
    _element, _mime = "video", "video/mp4"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        import mimetypes

        mime = self._options.get("mimetype") or mimetypes.guess_type(self.filename or "")[0] or self._mime
        source = (
            self.url or f"data:{mime};base64,{binascii.b2a_base64(self._content(), newline=False).decode()}"
        )
        return {"text/html": f"{_tag(self._element, src=source, controls='controls')}</{self._element}>"}


class Audio(Video):
    _element, _mime = "audio", "audio/wav"

    def _content(self) -> Any:
        """Samples of one channel become a WAV file, at full volume."""
        if isinstance(self.data, bytes):
            return self.data
        import array
        import io
        import wave

        if "rate" not in self._options:
            raise ValueError("rate must be specified when data is a numpy array or list of audio samples.")
        scale, file = 32767 / (float(max(map(abs, self.data))) or 1), io.BytesIO()
        with wave.open(file, "wb") as sound:
            sound.setparams((1, 2, self._options["rate"], 0, "NONE", ""))
            sound.writeframes(array.array("h", (int(sample * scale) for sample in self.data)).tobytes())
        return file.getvalue()


class IFrame:
    def __init__(self, src: str, width: object, height: object, **_: Any) -> None:
        self.src, self.width, self.height = src, width, height

    def _repr_html_(self) -> str:
        return f"{_tag('iframe', src=self.src, width=self.width, height=self.height)}</iframe>"


class FileLink:
    def __init__(self, path: Any, **_: Any) -> None:
        self.path: str = os.fspath(path)

    def _repr_html_(self) -> str:
        from html import escape

        return f"{_tag('a', href=self.path)}{escape(self.path)}</a>"

    def __repr__(self) -> str:
        return os.path.abspath(self.path)


def adjust(module: Any) -> None:
    """For a module of the real IPython. Outside its own shell, its functions would only print."""
    for function in (display, update_display, publish_display_data, clear_output):
        if hasattr(module, function.__name__):
            setattr(module, function.__name__, function)


def _module(name: str, **members: object) -> Any:
    module = type(sys)(name)
    vars(module).update(members)
    return module


_display = _module("IPython.display", __all__=__all__, **{name: globals()[name] for name in __all__})
_core = _module("IPython.core", display=_display)
STAND_INS = {
    "IPython": _module("IPython", display=_display, core=_core, get_ipython=lambda: None),
    "IPython.display": _display,
    "IPython.core": _core,
    "IPython.core.display": _display,
}
