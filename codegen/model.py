"""Reads src/protocol/schema.toml and src/options/table.toml, whose comments describe the keys."""

import re
import struct
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

SCHEMA = "src/protocol/schema.toml"
TABLE = "src/options/table.toml"
SCOPES = ("snippet", "run", "session", "sandbox")
TARGETS = ("c", "client", "agent", "loader", "wasm")
_STRUCT_CODES = {"bool": "?", "uint8": "B", "int32": "i", "uint32": "I", "uint64": "Q"}


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


@dataclass(frozen=True)
class Message:
    name: str
    number: int
    doc: str
    agent: bool = False


@dataclass(frozen=True)
class Group:
    doc: str
    messages: list[Message]


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    doc: str = ""


@dataclass(frozen=True)
class Constant:
    name: str
    value: int | str | list[str]
    to: list[str]
    doc: str = ""

    def __post_init__(self) -> None:
        require(set(self.to) <= set(TARGETS), f"{self.name}: `to` takes only {TARGETS}")


@dataclass(frozen=True)
class Quantity:
    stored_as: str
    bare: int
    placeholder: str
    python: str
    example: str
    units: list[tuple[int, str]]

    @property
    def factors(self) -> dict[str, int]:
        spelled = {word: factor for factor, words in self.units for word in words.split()}
        return {**spelled, "": self.bare}

    def amount(self, text: str) -> int:
        """A default or a bound, in the stored unit."""
        match = re.fullmatch(r"([\d.]+)([a-z]*)", text)
        if not match or match[2] not in self.factors:
            raise ValueError(f'cannot read "{text}"; give {self.example}')
        return int(Fraction(match[1]) * self.factors[match[2]])


@dataclass(frozen=True)
class Option:
    name: str
    type: str
    quantity: Quantity | None
    help: str
    doc: str = ""
    scope: str = "sandbox"
    default: str = ""
    min: str = ""
    max: str = ""
    choices: Sequence[str] = ()
    syntax: str = ""
    flag: str = ""
    letter: str = ""
    placeholder: str = ""
    python: str = ""
    browser: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        require(self.scope in SCOPES, f"{self.name}: `scope` is one of {SCOPES}")
        if self.quantity:
            require(self.min and self.max, f"{self.name}: a number needs `min` and `max`")
            low, usual, high = map(self.quantity.amount, (self.min, self.default or self.min, self.max))
            require(0 < low <= usual <= high, f"{self.name}: 0 < min <= default <= max must hold")
        elif self.type == "switch":
            require(self.default in ("", "true"), f'{self.name}: a switch\'s default is "true" or left out')
        else:
            require(self.type in ("text", "list"), f"{self.name}: there is no type {self.type}")
            require(self.type == "text" or not self.default, f"{self.name}: a list has no default")
            require(self.placeholder, f"{self.name}: text and lists need a `placeholder`")

    @property
    def is_limit(self) -> bool:
        """Whether it is in `struct limits`, which each run has a copy of."""
        return bool(self.quantity) and self.scope != "sandbox"


@dataclass(frozen=True)
class Model:
    frame_max_bytes: int
    groups: list[Group]
    statuses: dict[str, dict[str, str]]
    limits: dict[str, dict[str, bool]]
    errors: dict[str, str]
    structs: dict[str, list[Field]]
    constants: list[Constant]
    quantities: dict[str, Quantity]
    options: list[Option]  # the limits come first

    def __post_init__(self) -> None:
        numbers = [message.number for message in self.messages]
        require(len(set(numbers)) == len(numbers), "a group of messages runs into the next")
        require(len(self.limits) < 32, "`limits_hit` has no room for another limit")
        for name in self.limits.keys() - {option.name for option in self.options if option.quantity}:
            raise ValueError(f"the limit {name} has no numeric option")
        for name in self.structs:
            codes = self.struct_codes(name)
            is_packed = struct.calcsize(f"@{codes}") == struct.calcsize(f"<{codes}")
            require(is_packed, f"C would add padding inside struct {name}")

    @property
    def messages(self) -> list[Message]:
        return [message for group in self.groups for message in group.messages]

    def struct_codes(self, name: str) -> str:
        """The format for Python's `struct`, without a byte order."""
        return "".join(_STRUCT_CODES[field.type] for field in self.structs[name])

    def struct_bytes(self, name: str) -> int:
        return struct.calcsize(f"<{self.struct_codes(name)}")

    def constants_for(self, target: str) -> list[Constant]:
        return [constant for constant in self.constants if target in constant.to]


def _group(first: int, doc: str, messages: dict[str, Any]) -> Group:
    numbered = enumerate(messages.items(), first)
    return Group(doc, [Message(name.upper(), number, **keys) for number, (name, keys) in numbered])


def load(root: Path) -> Model:
    schema, table = (tomllib.loads((root / path).read_text()) for path in (SCHEMA, TABLE))
    quantities = {name: Quantity(**keys) for name, keys in table["quantities"].items()}
    options = [
        Option(name, quantity=quantities.get(keys["type"]), **keys) for name, keys in table["options"].items()
    ]
    return Model(
        frame_max_bytes=schema["frame_max_bytes"],
        groups=[_group(**group) for group in schema["groups"]],
        statuses=schema["statuses"],
        limits=schema["limits"],
        errors=schema["errors"],
        structs={
            name: [Field(field, **keys) for field, keys in fields.items()]
            for name, fields in schema["structs"].items()
        },
        constants=[Constant(name, **keys) for name, keys in schema["constants"].items()],
        quantities=quantities,
        options=sorted(options, key=lambda option: not option.is_limit),
    )
