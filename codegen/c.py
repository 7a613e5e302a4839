"""The C sources."""

from collections.abc import Iterable

from .model import Model, Option
from .text import WIDTH, Lines, literal, wrapped

_MEMBER_TYPES = {"switch": "bool ", "text": "char *", "list": "struct strings "}


def _comment(text: str, indent: str = "") -> list[str]:
    if len(line := f"{indent}/* {text} */") <= WIDTH:
        return [line] if text else []
    return [f"{indent}/*", *wrapped(f"{indent} * ", text), f"{indent} */"]


def _commented(code: str, doc: str, indent: str = "") -> list[str]:
    """The comment goes beside the code if there is room, or else above it."""
    beside = f"{indent}{code} /* {doc} */" if doc else indent + code
    return [beside] if len(beside) <= WIDTH else [*_comment(doc, indent), indent + code]


def _block(head: str, items: Iterable[tuple[str, str]]) -> Lines:
    """Each item is a line of code and its comment."""
    yield ""
    yield head + " {"
    for code, doc in items:
        yield from _commented(code, doc, "    ")
    yield "};"


def _enum(name: str, prefix: str, members: Iterable[str]) -> Lines:
    return _block(f"enum {name}", [(f"{prefix}_{member.upper()},", "") for member in members])


def frames_header(model: Model) -> Lines:
    yield from _comment(
        "Every message between a client and the supervisor, and between the supervisor and a guest. A frame "
        'is a header and `size` bytes. Integers are little-endian. A "record" is described in '
        'protocol/record.h, and "name..." is a field that may repeat.'
    )
    yield from ["#pragma once", "", "#include <stdint.h>", ""]
    yield f"#define FRAME_MAX_BYTES UINT32_C({model.frame_max_bytes})"
    yield "#define OUTCOME_NONE (-1)"
    yield from ["", "enum message {"]
    for group in model.groups:
        yield from _comment(group.doc, "    ")
        for message in group.messages:
            yield from _commented(f"MSG_{message.name} = {message.number},", message.doc, "    ")
        yield "};" if group is model.groups[-1] else ""
    yield from _enum("status", "STATUS", [*model.statuses, "count"])
    yield from _enum("limit", "LIMIT", [*model.limits, "count"])
    for name, fields in model.structs.items():
        # Any byte may arrive, and a C `bool` may only hold 0 or 1.
        items = [(f"{field.type.replace('bool', 'uint8')}_t {field.name};", field.doc) for field in fields]
        yield from _block(f"struct {name}", items)
    yield from _block("struct frame", [("struct frame_header header;", ""), ("const char *data;", "")])
    yield from ["", "const char *status_name(enum status status);"]
    yield "/* The name of the option that sets this limit. */"
    yield "const char *limit_name(enum limit limit);"


def frames_source(model: Model) -> Lines:
    yield from ['#include "protocol/frames.h"', "", '#include "base/error.h"', ""]
    for name in model.structs:
        size = model.struct_bytes(name)
        yield f'_Static_assert(sizeof(struct {name}) == {size}, "Python assumes no padding");'
    for number, name in enumerate(model.errors, 1):
        yield f'_Static_assert(ERROR_{name.upper()} == {number}, "base/error.h must agree with the schema");'
    for kind, names in (("status", [*model.statuses]), ("limit", [*model.limits])):
        items = [(f'[{kind.upper()}_{name.upper()}] = "{name}",', "") for name in names]
        yield from _block(f"static const char *const {kind}_names[] =", items)
        yield from ["", f"const char *{kind}_name(enum {kind} {kind})", "{"]
        yield from [f"    return {kind}_names[{kind}];", "}"]


def layout_header(model: Model) -> Lines:
    yield from ["/* Paths and numbers as a guest sees them. */", "#pragma once", ""]
    for constant in model.constants_for("c"):
        value = literal(constant.value)
        if isinstance(constant.value, list):
            value = f"{{ {value[1:-1]} }}"
        yield from _commented(f"#define {constant.name} {value}", constant.doc)


def _member(option: Option) -> str:
    unit = option.quantity.stored_as if option.quantity else ""
    return option.name if option.name.endswith(unit) else f"{option.name}_{unit}"


def _declaration(option: Option) -> tuple[str, str]:
    doc = "0: unset" if option.quantity and not option.default else ""
    return f"{_MEMBER_TYPES.get(option.type, 'uint64_t ')}{_member(option)};", doc


def options_header(model: Model) -> Lines:
    yield "/* Where the options' values are kept. Include options/options.h, not this. */"
    yield from [
        "#pragma once",
        "",
        '#include "base/strings.h"',
        "",
        "#include <stdbool.h>",
        "#include <stdint.h>",
    ]
    yield from ["", f"#define MILLI_PER_CPU {model.quantities['share'].bare}"]
    yield from _enum("option_type", "OPTION", [*model.quantities, *_MEMBER_TYPES])
    syntaxes = [option.syntax for option in model.options if option.syntax]
    yield from _enum("option_syntax", "SYNTAX", dict.fromkeys(["any", *syntaxes]))
    limits = [_declaration(option) for option in model.options if option.is_limit]
    yield from _block(
        "/* Only numbers, so that a run can start from a copy of its Sandbox's. */\nstruct limits", limits
    )
    rest = [_declaration(option) for option in model.options if not option.is_limit]
    rest.sort(key=lambda item: item[0].startswith("bool"))  # avoids padding
    yield from _block("struct options", [("struct limits limits;", ""), *rest])


def _spec(option: Option) -> Lines:
    quantity, negation = option.quantity, "no-" if option.type == "switch" and option.default else ""
    yield f'.name = "{option.name}", .type = OPTION_{option.type.upper()},'
    yield f".offset = offsetof(struct options, {'limits.' if option.is_limit else ''}{_member(option)}),"
    placeholder = quantity.placeholder if quantity else option.placeholder
    yield (
        f'.flag = "{negation}{option.flag or option.name.replace("_", "-")}",'
        + (f" .letter = '{option.letter}'," if option.letter else "")
        + (f' .placeholder = "{placeholder}",' if placeholder else "")
    )
    if option.default:
        amount = f" .default_amount = {quantity.amount(option.default)}," if quantity else ""
        yield f".fallback = {literal(option.default)},{amount}"
    if quantity:
        yield f'.floor = "{option.min}", .min_amount = {quantity.amount(option.min)},'
        yield f'.ceiling = "{option.max}", .max_amount = {quantity.amount(option.max)},'
    if option.choices:
        yield f".choices = (const char *const[]){{ {literal(option.choices)[1:-1]}, NULL }},"
    if option.syntax:
        yield f".syntax = SYNTAX_{option.syntax.upper()},"
    yield f".help = {literal(option.help)},"


def options_source(model: Model) -> Lines:
    yield '#include "options/quantity.h"'
    kinds = []
    for name, quantity in model.quantities.items():
        units = [
            (f'{{ "{words}", {factor} }},', "") for factor, words in [*quantity.units, (quantity.bare, "")]
        ]
        yield from _block(f"static const struct unit {name}_units[] =", units)
        kinds.append((f"[OPTION_{name.upper()}] = {{ {name}_units, {literal(quantity.example)} }},", ""))
    yield from _block("const struct quantity_kind quantity_kinds[] =", kinds)
    yield from ["", "const struct option_spec option_specs[] = {"]
    for option in model.options:
        yield from ["    {", *(f"        {line}" for line in _spec(option)), "    },"]
    yield from ["    { NULL },", "};"]
