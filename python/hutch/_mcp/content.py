"""Results and files as MCP's content."""

import base64
import contextlib
import urllib.parse

from mcp import types

from .._result import Result
from .._text import flag

MAX_FILE_BYTES = 4 << 20
_MAX_IMAGES = 10
_IMAGE_SIGNATURES = {"image/png": b"\x89PNG\r\n\x1a\n", "image/jpeg": b"\xff\xd8\xff"}


def from_base64(text: object) -> bytes | None:
    try:
        return base64.b64decode("".join(text.split()), validate=True) if isinstance(text, str) else None
    except ValueError:
        return None


def as_text(data: bytes) -> str | None:
    with contextlib.suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return data.decode()
    return None


def _image(data: bytes | None) -> types.ImageContent | None:
    """The type comes from the bytes: a model's API may refuse a whole conversation over one wrong label."""
    for mime, signature in _IMAGE_SIGNATURES.items():
        if data and data.startswith(signature) and len(data) <= MAX_FILE_BYTES:
            image = {"type": "image", "data": base64.b64encode(data).decode(), "mimeType": mime}
            return types.ImageContent.model_validate(image)
    return None


def file_content(absolute_path: str, data: bytes) -> types.ContentBlock:
    if image := _image(data):
        return image
    if (text := as_text(data)) is not None:
        return types.TextContent(type="text", text=text)
    blob = {
        "uri": f"hutch://{urllib.parse.quote(absolute_path)}",
        "mimeType": "application/octet-stream",
        "blob": base64.b64encode(data).decode(),
    }
    return types.EmbeddedResource.model_validate({"type": "resource", "resource": blob})


def advise_operator(options: list[str]) -> str:
    pronoun = "it" if len(options) == 1 else "them"
    return f"the user can raise {pronoun} with hutch mcp {' '.join(map(flag, options))}"


def tool_result(result: Result, text: str) -> types.CallToolResult:
    offered = [data for each in result.outputs if (data := each.get("image/png") or each.get("image/jpeg"))]
    images = [image for data in offered[:_MAX_IMAGES] if (image := _image(from_base64(data)))]
    if len(images) < len(offered):
        text += f"\n{len(offered) - len(images)} images were left out: at most 10, of 4 MiB each, are shown"
    content: list[types.ContentBlock] = [types.TextContent(type="text", text=text), *images]
    return types.CallToolResult.model_validate({"content": content, "isError": not result.ok})
