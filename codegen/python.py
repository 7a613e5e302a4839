"""The Python sources: the client's, and those of the agent inside a guest."""

from .model import SCOPES, Model
from .text import Lines, literal, sentence, wrapped

_KEYWORD_TYPES = {"switch": "bool", "text": "str", "list": "Sequence[str]"}


def _tuple(name: str, items: list[str]) -> list[str]:
    return [f"{name} = (", *(f"    {literal(item)}," for item in items), ")"]


def constants(model: Model, target: str) -> Lines:
    for constant in model.constants_for(target):
        yield from wrapped("# ", sentence(constant.doc))
        yield f"{constant.name} = {literal(constant.value)}"


def client_protocol(model: Model) -> Lines:
    yield from (f"{message.name} = {message.number}" for message in model.messages)
    yield from ["", f"FRAME_MAX_BYTES = {model.frame_max_bytes}"]
    yield from _tuple("STATUSES", [*model.statuses])
    yield from _tuple("LIMITS", [*model.limits])
    yield "ERRORS: dict[int, type[HutchError]] = {"
    yield from (f"    {number}: {name}," for number, name in enumerate(model.errors.values(), 1))
    yield "}"
    yield from (f'{name.upper()} = struct.Struct("<{model.struct_codes(name)}")' for name in model.structs)
    yield from ["", "", "class Outcome(NamedTuple):"]
    for field in model.structs["outcome"]:
        yield f"    {field.name}: {'bool' if field.type == 'bool' else 'int'}"
    yield from ["", ""]


def client_layout(model: Model) -> Lines:
    yield from ['"""Paths as a guest sees them."""', ""]
    yield from constants(model, "client")


def client_keywords(model: Model) -> Lines:
    yield '"""The types of the options\' keywords, in one class for each `scope` of the table."""'
    yield from [
        "",
        "import os",
        "from collections.abc import Mapping, Sequence",
        "from datetime import timedelta",
    ]
    yield from ["from typing import Any, TypedDict", ""]
    yield from [
        "Duration = float | str | timedelta",
        "Size = int | str",
        "StrPath = str | os.PathLike[str]",
        "",
    ]
    yield from _tuple("LIST_OPTIONS", [option.name for option in model.options if option.type == "list"])
    for scope in SCOPES:
        yield from ["", "", f"class {scope.title()}Scope(TypedDict, total=False):"]
        for option in model.options:
            if option.scope == scope:
                usual = option.quantity.python if option.quantity else _KEYWORD_TYPES[option.type]
                yield f"    {option.name}: {option.python or usual} | None"


def agent_protocol(model: Model) -> Lines:
    yield from (f"{message.name} = {message.number}" for message in model.messages if message.agent)
    for bit, (name, keys) in enumerate(model.limits.items()):
        if keys.get("agent"):
            yield f"LIMIT_{name.upper()} = {bit}"
    yield f"_HEADER_BYTES = {model.struct_bytes('frame_header')}"
    yield from constants(model, "agent")
